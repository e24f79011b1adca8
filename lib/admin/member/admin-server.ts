import type { Administration } from './administration.js';
import type { Clock, Timer } from '../../util/clock.js';
import type { Connection, ConnectionEvents } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import type { Inspector } from './inspector.js';
import {
  MAX_DATA_BYTES,
  parseJson,
  Reply,
  replyFrame,
  requestSchema,
  type Outcome,
} from '../protocol/protocol.js';
import { failureOf, REPORT_BUG } from '../../core/system-errors.js';

export const adminServerLimits = { connections: 32, idleMs: 30_000 } as const;

/** One tool's connection. It is closed if the tool neither reads nor hangs up. */
class AdminConnection implements ConnectionEvents {
  readonly #ended = new AbortController();
  readonly signal = this.#ended.signal;
  #idle: Timer | undefined;
  #resume: (() => void) | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly clock: Clock,
  ) {}

  async stream(chunks: AsyncIterable<Buffer>): Promise<void> {
    for await (const chunk of chunks) {
      for (let start = 0; start < chunk.length; start += MAX_DATA_BYTES) {
        this.signal.throwIfAborted();
        if (this.connection.write(replyFrame(Reply.data, chunk.subarray(start, start + MAX_DATA_BYTES))))
          continue;
        this.#awaitTool();
        await new Promise<void>((resolve) => (this.#resume = resolve));
        this.#idle?.cancel();
      }
    }
  }

  /** The tool hangs up, because a close of ours could cut a long reply short. */
  finish(outcome: Outcome): void {
    if (this.signal.aborted) return;
    this.connection.write(replyFrame(Reply.outcome, Buffer.from(JSON.stringify(outcome))));
    this.#awaitTool();
  }

  end(): void {
    if (this.signal.aborted) return;
    this.#idle?.cancel();
    this.connection.close();
    this.#ended.abort();
    this.#resume?.();
  }

  /** A tool has nothing to say after its request. */
  data(): void {
    this.end();
  }

  drain(): void {
    this.#resume?.();
  }

  closed(): void {
    this.end();
  }

  #awaitTool(): void {
    this.#idle = this.clock.after(adminServerLimits.idleMs, () => this.end());
  }
}

/** Answers the operator's tools, which the transport has already authenticated. */
export class AdminServer {
  readonly #connections = new Set<AdminConnection>();

  constructor(
    private readonly clock: Clock,
    private readonly inspector: Inspector,
    /** `callName` is for the error on a stack that has no replicated state. */
    private readonly administration: (callName: string) => Administration,
  ) {}

  accept(request: string, socket: Connection): ConnectionEvents {
    const connection = new AdminConnection(socket, this.clock);
    if (this.#connections.size >= adminServerLimits.connections) {
      const message = `This member is serving ${adminServerLimits.connections} tools already. Try again, or ask another member.`;
      connection.finish({ error: { code: 'OVERLOADED', message } });
      connection.end();
      return connection;
    }
    this.#connections.add(connection);
    connection.signal.addEventListener('abort', () => this.#connections.delete(connection));
    this.#serve(request, connection).then(
      (result) => connection.finish({ result }),
      (error: unknown) => {
        const { code, message } = failureOf(
          'INVARIANT_BROKEN',
          'The member could not serve the request',
          error,
          REPORT_BUG,
        );
        connection.finish({ error: { code, message } });
      },
    );
    return connection;
  }

  close(): void {
    for (const connection of this.#connections) connection.end();
  }

  async #serve(text: string, connection: AdminConnection): Promise<unknown> {
    const request = parseJson(requestSchema, text);
    const { signal } = connection;
    switch (request?.command) {
      case 'status':
        return this.inspector.report();
      case 'add':
      case 'remove': {
        const refusal = this.inspector.reporter?.whyVotersAreFixed;
        if (refusal) throw new QuorateError('CHANGE_REFUSED', refusal);
        const { command, name, timeout } = request;
        await this.administration('A change of voters').changeVoters(command, name, { signal, timeout });
        return this.inspector.report();
      }
      case 'transfer': {
        const { name, timeout } = request;
        await this.administration('A change of leader').transferLeadership(name, { signal, timeout });
        return this.inspector.report();
      }
      case 'found':
        await this.administration('A founding').foundCluster({ signal, timeout: request.timeout });
        return this.inspector.report();
      case 'force':
        return this.administration('A recovery').forceQuorum({ acceptDataLoss: request.acceptDataLoss });
      case 'backup': {
        const { local, timeout } = request;
        return connection.stream(this.administration('A backup').backup({ local, signal, timeout }));
      }
      case undefined:
        throw new QuorateError(
          'BAD_ARGUMENT',
          'This member does not understand the request. Use the quorate command of its own release.',
        );
    }
  }
}
