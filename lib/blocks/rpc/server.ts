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

const NO_OPTIONS = {};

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

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';

function success(id: number, codec: Service['codec'], result: unknown): WireReply {
  try {
    if (result === undefined) return { type: 'nothing', id };
    return { type: 'value', id, value: payloadBytes(codec.encode(result)) as Buffer };
  } catch (error) {
    return failure(id, 'BAD_RESULT', error);
  }
}

/** A function of its own, so that no closure keeps the request alive while the method runs. */
const eventualReply = (
  id: number,
  codec: Service['codec'],
  result: PromiseLike<unknown>,
): Promise<WireReply> =>
  Promise.resolve(result).then(
    (value) => success(id, codec, value),
    (error: unknown) => failure(id, 'REJECTED', error),
  );

type Outcome = WireReply | Promise<WireReply>;

/** Answers every request that reaches a channel, so that a call to a member without the service ends at once. */
export class RpcServer {
  readonly #services = new Map<string, Service>();

  constructor(private readonly messenger: Messenger) {
    messenger.route(Tag.request, (message) => this.#receive(message, (request) => this.#run(request)));
    const reason =
      'This member was fetching the state, which already reflects the call, so it did not run it.';
    messenger.routeCovered(Tag.request, (message) =>
      this.#receive(message, ({ id }) => failure(id, 'JOINING', reason)),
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

  #receive({ sender, payload }: ReceivedMessage, run: (request: WireRequest) => Outcome): void {
    const request = requestCodec.decode(payload);
    if (!request) return this.messenger.drop(`a malformed call from ${sender.name}`);
    const outcome = run(request);
    if (outcome instanceof Promise) void outcome.then((reply) => this.#answer(sender, reply));
    else this.#answer(sender, outcome);
  }

  #answer(caller: Member, reply: WireReply): void {
    if (reply.type === 'value' && this.messenger.waitingBytes + reply.value.length > MAX_WAITING_BYTES) {
      reply = failure(
        reply.id,
        'BAD_RESULT',
        'The method ran, but too many replies wait to be sent. Have fewer calls in flight.',
      );
    }
    try {
      this.messenger.send(caller, Tag.reply, replyCodec.encode(reply), NO_OPTIONS).catch(this.#notSent);
    } catch (error) {
      this.#notSent(error);
    }
  }

  /** Unless it is overloaded, the caller has left or this member is closing, and the call ends by the view. */
  readonly #notSent = (error: unknown): void => {
    if ((error as QuorateError).code === 'OVERLOADED')
      this.messenger.drop('a reply, because too many wait to be sent');
  };

  /** The method starts at once, so methods start in the order in which their calls are delivered. */
  #run({ id, service: name, method: methodName, args }: WireRequest): Outcome {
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

    try {
      const result = method(...(service.codec.decode(args) as unknown[]));
      return isThenable(result)
        ? eventualReply(id, service.codec, result)
        : success(id, service.codec, result);
    } catch (error) {
      return failure(id, 'REJECTED', error);
    }
  }
}
