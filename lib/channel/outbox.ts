import { compact, expand, type CompactBytes } from '../util/compact-bytes.js';
import { QuorateError } from '../core/errors.js';
import { limits } from '../core/limits.js';
import type { Member } from '../core/member.js';
import { oncePerTurn } from '../util/timing.js';
import type { View } from '../core/view.js';
import { BatchWriter, type BatchSizes } from '../wire/batch.js';
import type { LayerStack } from '../stack/layer-stack.js';
import { interruptionError, type WaitOptions } from '../core/wait-options.js';
import type { Interruption, Waiter, Waits } from '../util/waits.js';

/** A send that waits for room in its destination's window. */
class WaitingSend implements Waiter {
  registration: Waiter['registration'];

  constructor(
    readonly destination: Destination,
    readonly tag: number,
    readonly bytes: CompactBytes,
    readonly cost: number,
    private readonly remove: (send: WaitingSend) => void,
    readonly resolve: () => void,
    readonly reject: (error: Error) => void,
  ) {}

  interrupt(why: Interruption, cause?: unknown): void {
    this.remove(this);
    this.reject(interruptionError(why, 'room in the send window, so nothing was sent', cause));
  }
}

interface Destination {
  readonly to: Member | undefined;
  /** Undefined until the first view, before which the size of a batch is not known. */
  batch: BatchWriter | undefined;
  /** In the order of sending. */
  readonly waiting: Set<WaitingSend>;
}

const UNFRAGMENTED_BATCH_BYTES = 60_000;

const SENT = Promise.resolve();

/**
 * Batches the sends of one turn of the event loop into one message for each destination. Sends wait here while the
 * destination's send window is full.
 */
export class Outbox {
  readonly #multicast: Destination = { to: undefined, batch: undefined, waiting: new Set() };
  readonly #members = new Map<string, Destination>();
  readonly #unflushed = new Set<Destination>();
  readonly #blocked = new Set<Destination>();
  readonly #flushSoon: () => void;
  #sizes: BatchSizes | undefined;
  #waitingBytes = 0;
  #whenEmpty: (() => void) | undefined;

  constructor(
    private readonly stack: Pick<LayerStack, 'self' | 'service' | 'hasRoom' | 'down' | 'sent' | 'supervisor'>,
    private readonly waits: Waits,
  ) {
    this.#flushSoon = oncePerTurn(stack.supervisor.env.clock, () => this.#flushAll());
  }

  send(to: Member | undefined, tag: number, bytes: Uint8Array, options: WaitOptions): Promise<void> {
    const destination = to ? this.#members.get(to.id) : this.#multicast;
    if (!destination) throw notAMember(to as Member);
    if (bytes.length > UNFRAGMENTED_BATCH_BYTES) this.#checkUnfragmented(bytes);
    if (destination.waiting.size === 0 && this.#add(destination, tag, bytes)) return SENT;
    return this.#wait(destination, tag, bytes, options);
  }

  get waitingBytes(): number {
    return this.#waitingBytes;
  }

  get isBlocked(): boolean {
    return this.#blocked.size > 0;
  }

  /** Call it when a send window may have room again. */
  resume(): void {
    if (this.isBlocked) this.#flushSoon();
  }

  view({ members, left }: View): void {
    this.#sizes = this.stack.service('fragmentation');
    const batchBytes = this.#sizes?.fragmentBytes ?? UNFRAGMENTED_BATCH_BYTES;
    this.#multicast.batch ??= new BatchWriter(batchBytes);
    for (const member of left) {
      const destination = this.#members.get(member.id);
      if (destination) this.#discard(destination, notAMember(member));
      this.#members.delete(member.id);
    }
    for (const member of members) {
      if (!this.#members.has(member.id))
        this.#members.set(member.id, { to: member, batch: new BatchWriter(batchBytes), waiting: new Set() });
    }
    this.#flushSoon();
  }

  /** Refuses the sends that wait, and hands the accepted ones to the stack. */
  close(error: Error, done?: () => void): void {
    for (const destination of this.#blocked) this.#refuseWaiting(destination, error);
    this.#whenEmpty = done;
    this.#flushSoon();
  }

  #checkUnfragmented({ length }: Uint8Array): void {
    if (this.stack.service('fragmentation')) return;
    const cure = `Without a FRAG layer the limit is ${UNFRAGMENTED_BATCH_BYTES}. Add FRAG above GMS.`;
    throw new QuorateError('TOO_LARGE', `The message has ${length} bytes. ${cure}`);
  }

  /** False if the send must wait. A new batch needs room in the window, and is then sent even if the window fills. */
  #add(destination: Destination, tag: number, bytes: Uint8Array): boolean {
    const { batch } = destination;
    if (!batch) return false;
    if (!batch.fits(bytes.length)) this.#flush(destination);
    if (batch.count === 0) {
      if (this.stack.supervisor.stopped || !this.stack.hasRoom(destination.to)) return false;
      if (!destination.to) batch.maxBytes = this.#sizes?.multicastBytes ?? batch.maxBytes;
      this.#unflushed.add(destination);
      this.#flushSoon();
    }
    batch.add(tag, bytes);
    return true;
  }

  #wait(destination: Destination, tag: number, bytes: Uint8Array, options: WaitOptions): Promise<void> {
    if (this.stack.supervisor.stopped) throw new QuorateError('CLOSED', 'The channel has stopped.');
    const { timeout = Infinity, signal } = options;
    const cost = limits.callOverheadBytes + bytes.length + this.waits.costOf(timeout, signal);
    if (this.#waitingBytes + cost > limits.waitingBytes) {
      const cure = 'Await each send, so that the group can catch up.';
      throw new QuorateError('OVERLOADED', `${this.#waitingBytes} bytes already wait to be sent. ${cure}`);
    }
    return new Promise((resolve, reject) => {
      const send = new WaitingSend(destination, tag, compact(bytes), cost, this.#remove, resolve, reject);
      destination.waiting.add(send);
      this.#blocked.add(destination);
      this.#waitingBytes += cost;
      this.waits.watch(send, timeout, signal);
    });
  }

  readonly #remove = (send: WaitingSend): void => {
    const { destination } = send;
    destination.waiting.delete(send);
    if (destination.waiting.size === 0) this.#blocked.delete(destination);
    this.#waitingBytes -= send.cost;
    this.waits.release(send);
  };

  #flushAll(): void {
    for (const destination of this.#blocked) {
      for (const send of destination.waiting) {
        if (!this.#add(destination, send.tag, expand(send.bytes))) break;
        this.#remove(send);
        send.resolve();
      }
    }
    for (const destination of this.#unflushed) this.#flush(destination);
    const done = this.#whenEmpty;
    this.#whenEmpty = undefined;
    done?.();
  }

  #flush(destination: Destination): void {
    const { to } = destination;
    const batch = destination.batch as BatchWriter;
    const { count } = batch;
    const payload = batch.take();
    this.#unflushed.delete(destination);
    const message = {
      sender: this.stack.self,
      to,
      lane: 'group',
      count,
      headers: undefined,
      payload,
    } as const;
    this.stack.sent.messages += count;
    this.stack.supervisor.run(() => this.stack.down(message));
  }

  #discard(destination: Destination, error: Error): void {
    this.#unflushed.delete(destination);
    this.#refuseWaiting(destination, error);
  }

  #refuseWaiting(destination: Destination, error: Error): void {
    for (const send of destination.waiting) {
      this.#remove(send);
      send.reject(error);
    }
  }
}

const notAMember = ({ name }: Member): QuorateError =>
  new QuorateError(
    'NOT_A_MEMBER',
    `${name} is not in the current view, so nothing was sent. Take members from the latest view: one that restarts is a new member.`,
  );
