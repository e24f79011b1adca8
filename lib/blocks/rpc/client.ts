import { Tag, type Messenger, type ReceivedMessage } from '../../channel/messenger.js';
import type { WaitOptions } from '../../core/wait-options.js';
import { messageOf, QuorateError, type ErrorCode } from '../../core/errors.js';
import { limits } from '../../core/limits.js';
import { includesMember, type Member } from '../../core/member.js';
import type { View } from '../../core/view.js';
import type { Waits } from '../../util/waits.js';
import { GroupCall, type Reply, type Until } from './group-call.js';
import { replyCodec, requestCodec, type WireRequest } from './wire.js';

export const DEFAULT_TIMEOUT_MS = 30_000;

/** The memory of a call that waits for replies. Its request counts as a send, for as long as that waits. */
export const CALL_BYTES = { fixed: 1792, perTarget: 128 };

export interface OutgoingCall extends WaitOptions, Omit<WireRequest, 'id'> {
  readonly decode: (bytes: Buffer) => unknown;
  /** Undefined for all members of the view, by one multicast. */
  readonly to: readonly Member[] | undefined;
  readonly until: Until;
}

/** One channel's remote calls in flight. */
export class RpcClient {
  readonly #calls = new Map<number, GroupCall>();
  #bytes = 0;
  #lastId = 0;
  #view: View | undefined;

  constructor(
    private readonly messenger: Messenger,
    private readonly waits: Waits,
  ) {
    messenger.route(Tag.reply, (message) => this.#onReply(message));
    messenger.observers.add({ view: (view) => this.#onView(view), closed: () => this.#onClosed() });
  }

  call({
    service,
    method,
    args,
    decode,
    to,
    until,
    signal,
    timeout = DEFAULT_TIMEOUT_MS,
  }: OutgoingCall): Promise<Reply<unknown>[]> {
    this.messenger.assertUsable();
    if (!this.#view)
      throw new QuorateError('NOT_CONNECTED', 'There are no members to call yet. Await connect().');
    const targets = to ?? this.#view.members;
    const cost =
      CALL_BYTES.fixed + CALL_BYTES.perTarget * targets.length + this.waits.costOf(timeout, signal);
    if (this.#bytes + cost > limits.waitingBytes) {
      const cure = 'Nothing was sent. Have fewer calls in flight.';
      throw new QuorateError(
        'OVERLOADED',
        `${this.#calls.size} remote calls already wait for replies. ${cure}`,
      );
    }
    const id = ++this.#lastId;
    const bytes = requestCodec.encode({ id, service, method, args });
    const { call, replies } = this.#begin(id, method, targets, until, decode);
    this.#charge(call, cost);
    this.waits.watch(call, timeout, signal);
    // The send gives up when the call does, so a request that is still waiting for room is never sent.
    for (const member of to ?? [undefined]) this.#send(call, member, bytes, { signal, timeout });
    if (targets.length === 0) call.check();
    return replies;
  }

  /** It is a method of its own so that no closure keeps the request alive while the replies are awaited. */
  #begin(
    id: number,
    method: string,
    targets: readonly Member[],
    until: Until,
    decode: OutgoingCall['decode'],
  ): { call: GroupCall; replies: Promise<Reply<unknown>[]> } {
    let call!: GroupCall;
    const replies = new Promise<Reply<unknown>[]>((resolve, reject) => {
      call = new GroupCall(method, targets, until, decode, (outcome) => {
        if (this.#calls.delete(id)) this.#bytes -= call.cost;
        this.waits.release(call);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      });
    });
    this.#calls.set(id, call);
    return { call, replies };
  }

  #send(call: GroupCall, member: Member | undefined, bytes: Buffer, options: WaitOptions): void {
    const failed = (error: unknown): void =>
      member ? call.fail(member, error as QuorateError) : call.finish(error as Error);
    try {
      this.messenger.send(member, Tag.request, bytes, options).catch(failed);
    } catch (error) {
      failed(error);
    }
  }

  #charge(call: GroupCall, bytes: number): void {
    call.cost += bytes;
    this.#bytes += bytes;
  }

  #onReply({ sender, payload }: ReceivedMessage): void {
    const reply = replyCodec.decode(payload);
    if (!reply) return this.messenger.drop(`a malformed reply from ${sender.name}`);
    const call = this.#calls.get(reply.id);
    const member = call?.awaitedAs(sender);
    if (!call || !member) return;
    // It is kept until the other members have replied.
    this.#charge(call, payload.length);
    if (reply.type === 'error')
      return call.fail(member, new QuorateError(reply.code as ErrorCode, reply.message));
    try {
      call.add({
        member,
        status: 'fulfilled',
        value: reply.type === 'value' ? call.decode(reply.value) : undefined,
      });
    } catch (cause) {
      const message = `The codec cannot read the result of ${call.method}: ${messageOf(cause)}`;
      call.fail(member, new QuorateError('BAD_RESULT', message, { cause }));
    }
  }

  /** A member that comes back through a merge has lost the request or the reply, just as if it had left. */
  #onView(view: View): void {
    this.#view = view;
    for (const call of this.#calls.values()) {
      for (const member of call.awaited) {
        if (includesMember(view.together, member)) continue;
        call.fail(
          member,
          new QuorateError(
            'MEMBER_LEFT',
            `${member.name} left before it replied. ${call.method} may have run there.`,
          ),
        );
      }
    }
  }

  #onClosed(): void {
    for (const call of this.#calls.values()) {
      call.finish(
        new QuorateError(
          'NO_REPLY',
          `The channel closed before the replies came. ${call.method} may have run.`,
        ),
      );
    }
  }
}
