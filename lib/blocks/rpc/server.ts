import { payloadBytes } from '../../core/arguments.js';
import { Tag, type Messenger, type ReceivedMessage } from '../../channel/messenger.js';
import type { CheckedCodec } from '../../machines/value-codec.js';
import { suggest } from '../../util/suggest.js';
import { messageOf, QuorateError, type ErrorCode } from '../../core/errors.js';
import { limits } from '../../core/limits.js';
import type { Member } from '../../core/member.js';
import { replyCodec, requestCodec, type WireReply, type WireRequest } from './wire.js';

/** Keeps a reply small, whatever was thrown. */
export const MAX_ERROR_LENGTH = 10_000;

/** Below the channel's limit, so that there is still room to say that a result was dropped. */
const MAX_WAITING_BYTES = 0.9 * limits.waitingBytes;

export interface Service {
  /** A map, so that `constructor` and its like are never found. */
  readonly methods: ReadonlyMap<string, (...args: unknown[]) => unknown>;
  readonly codec: CheckedCodec<unknown>;
}

const failure = (id: number, code: ErrorCode, error: unknown): WireReply => ({
  type: 'error',
  id,
  code,
  message: messageOf(error).slice(0, MAX_ERROR_LENGTH),
});

/** Answers every request that reaches a channel, so that a call to a member without the service ends at once. */
export class RpcServer {
  readonly #services = new Map<string, Service>();

  constructor(private readonly messenger: Messenger) {
    messenger.route(Tag.request, (message) => this.#receive(message, (request) => this.#run(request)));
    const reason =
      'This member was fetching the state, which already reflects the call, so it did not run it.';
    messenger.routeCovered(Tag.request, (message) =>
      this.#receive(message, ({ id }) => Promise.resolve(failure(id, 'JOINING', reason))),
    );
  }

  /** Returns a function that unregisters the service. */
  register(name: string, service: Service): () => void {
    if (this.#services.has(name)) {
      const cure = 'Close that one first, or leave the methods out to make a handle that only calls.';
      throw new QuorateError('BAD_ARGUMENT', `This channel already serves "${name}". ${cure}`);
    }
    this.#services.set(name, service);
    return () => this.#services.get(name) === service && this.#services.delete(name);
  }

  #receive({ sender, payload }: ReceivedMessage, run: (request: WireRequest) => Promise<WireReply>): void {
    const request = requestCodec.decode(payload);
    if (!request) return this.messenger.drop(`a malformed call from ${sender.name}`);
    // If the reply cannot go, the caller has left or this member is closing, and the call ends by the view.
    this.#answer(sender, run(request)).catch((error: unknown) => {
      if ((error as QuorateError).code === 'OVERLOADED')
        this.messenger.drop('a reply, because too many wait to be sent');
    });
  }

  async #answer(caller: Member, running: Promise<WireReply>): Promise<void> {
    let reply = await running;
    if (reply.type === 'value' && this.messenger.waitingBytes + reply.value.length > MAX_WAITING_BYTES) {
      reply = failure(
        reply.id,
        'BAD_RESULT',
        'The method ran, but too many replies wait to be sent. Have fewer calls in flight.',
      );
    }
    // Not awaited, which would keep the reply alive beside the outbox's copy.
    return this.messenger.send(caller, Tag.reply, replyCodec.encode(reply), {});
  }

  /** The method starts at once, so methods start in the order in which their calls are delivered. */
  async #run({ id, service: name, method: methodName, args }: WireRequest): Promise<WireReply> {
    const service = this.#services.get(name);
    const method = service?.methods.get(methodName);
    if (!service)
      return failure(id, 'UNKNOWN_METHOD', `No Rpc serves "${name}" there. Make it before connect.`);
    if (!method) {
      const nearest = suggest(methodName, service.methods.keys());
      return failure(
        id,
        'UNKNOWN_METHOD',
        `"${name}" has no method "${methodName}".${nearest ? ` Did you mean "${nearest}"?` : ''}`,
      );
    }

    let result: unknown;
    try {
      result = await method(...(service.codec.decode(args) as unknown[]));
    } catch (error) {
      return failure(id, 'REJECTED', error);
    }
    try {
      if (result === undefined) return { type: 'nothing', id };
      return { type: 'value', id, value: payloadBytes(service.codec.encode(result)) as Buffer };
    } catch (error) {
      return failure(id, 'BAD_RESULT', error);
    }
  }
}
