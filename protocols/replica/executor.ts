import type { Run } from '../../lib/core/consensus.js';
import { QuorateError } from '../../lib/core/errors.js';
import type { ApplyContext, Machine, ReplicationHost } from '../../lib/core/replication.js';
import { BatchReader } from '../../lib/wire/batch.js';
import { parseProposal, type CommandsHead } from './entries.js';
import { refusalOf } from './machines.js';
import { Session, type Outcome } from './sessions.js';
import { emptyState, Restorer, snapshotOf, type State } from './snapshot.js';

/** This member's own channel, which learns its results from the commands that are applied here. */
export interface Observer {
  readonly sessionId: number | undefined;
  beforeOwn(seq: number): void;
  applied(outcome: Outcome): void;
  /** A session has begun or ended, or a snapshot has replaced them all. */
  sessionsChanged(state: State): void;
}

/** One for all commands, because there can be a million of them a second. */
class Context implements ApplyContext {
  term = 0;
  index = 0;
  time = 0;
  session = 0;
  machine = '';

  constructor(private readonly host: ReplicationHost) {}

  get position(): ApplyContext['position'] {
    return { term: this.term, index: this.index };
  }

  readonly emit = (event: unknown): void => this.host.event(this.machine, event);
}

/** Runs the log against the sessions and machines. Given the same log, it does the same at every member. */
export class Executor {
  state: State;
  readonly #context: Context;

  constructor(
    private readonly host: ReplicationHost,
    private readonly observer: Observer,
  ) {
    this.state = emptyState(host.machines);
    this.#context = new Context(host);
  }

  apply(run: Run): void {
    const parsed = parseProposal(run);
    if (!parsed) {
      throw new QuorateError(
        'DATA_DAMAGED',
        `Entry ${run.index} cannot be read. Was it written by a newer release?`,
      );
    }
    const { head, batch } = parsed;
    const { sessions } = this.state;
    if (head.type === 'commands') return this.#applyCommands(run, head, batch);
    if (head.type === 'register') {
      if (!sessions.withNonce(head.nonce)) sessions.add(new Session(run.index, head.nonce));
    } else {
      const session = sessions.get(head.session);
      if (session) sessions.delete(session);
    }
    this.observer.sessionsChanged(this.state);
  }

  query(name: string, query: Buffer): Outcome {
    const machine = this.state.machines.forReading(name);
    try {
      return machine.query(query);
    } catch (error) {
      return refusalOf(error);
    }
  }

  snapshot(): Iterator<Buffer> {
    return snapshotOf(this.state);
  }

  restore(): { add(chunk: Buffer): void; finish(): void } {
    const restorer = new Restorer(this.host.machines);
    return {
      add: (chunk) => restorer.add(chunk),
      finish: () => {
        const previous = this.state.machines;
        this.state = restorer.state;
        for (const [name, machine] of this.state.machines.used) {
          machine.replaces?.(previous.forReading(name), (event) => this.host.event(name, event));
        }
        this.observer.sessionsChanged(this.state);
      },
    };
  }

  #applyCommands(run: Run, head: CommandsHead, batch: Buffer): void {
    const session = this.state.sessions.get(head.session);
    // A batch is resent whole. One out of turn is a copy, or follows a lost one and will come again.
    if (!session || head.firstSeq !== session.last + 1) return;
    session.forgetUpTo(head.seen);

    const machines = head.machines.map((name) => this.state.machines.forWriting(name));
    const isOwn = session.id === this.observer.sessionId;
    const context = this.#context;
    context.term = run.term;
    context.time = run.time;
    context.session = session.id;
    context.index = run.index;
    const commands = new BatchReader(batch);
    for (let command; (command = commands.next()); context.index++) {
      if (isOwn) this.observer.beforeOwn(session.last + 1);
      context.machine = head.machines[commands.tag] as string;
      let outcome: Outcome;
      try {
        outcome = (machines[commands.tag] as Machine).apply(command, context);
      } catch (error) {
        outcome = refusalOf(error);
      }
      session.record(outcome);
      if (isOwn) this.observer.applied(outcome);
    }
  }
}
