import { Buffer } from 'node:buffer';
import type { Member } from '../core/member.js';
import type { Message } from '../core/message.js';
import type { View } from '../core/view.js';
import { BatchReader, isBatchOf } from '../wire/batch.js';
import type { EventQueue } from '../util/event-queue.js';
import type { LayerStack } from '../stack/layer-stack.js';
import type { Outbox } from './outbox.js';
import type { WaitOptions } from '../core/wait-options.js';

/** A message, as a `'message'` listener gets it. */
export interface ReceivedMessage {
  /** The member that sent it. */
  readonly sender: Member;
  /** False if it was sent to this member alone. */
  readonly multicast: boolean;
  /** The bytes that were sent. They are yours to keep or change. */
  readonly payload: Buffer;
}

/** What a message is for. All kinds share batches, windows and order. */
export const Tag = { plain: 0, topic: 1, request: 2, reply: 3 } as const;
export type Tag = (typeof Tag)[keyof typeof Tag];

const KNOWN_TAGS = Object.keys(Tag).length;

export interface GroupObserver {
  view(view: View): void;
  closed(): void;
}

/** Sends tagged messages, and routes those that arrive by their tag. The channel, topics and remote calls share it. */
export class Messenger {
  /** Called from the event queue, ahead of the application's own listeners. */
  readonly observers = new Set<GroupObserver>();
  readonly #routes: (((message: ReceivedMessage) => void) | undefined)[] = [];
  readonly #coveredRoutes: (((message: ReceivedMessage) => void) | undefined)[] = [];

  constructor(
    private readonly stack: Pick<LayerStack, 'self' | 'received' | 'drops' | 'supervisor'>,
    private readonly events: EventQueue,
    private readonly outbox: Pick<Outbox, 'send' | 'waitingBytes'>,
    /** Throws unless the channel takes calls. */
    readonly assertUsable: () => void,
  ) {}

  /** A send that is refused at once throws, and does not reject. */
  send(to: Member | undefined, tag: Tag, bytes: Uint8Array, options: WaitOptions): Promise<void> {
    this.assertUsable();
    return this.outbox.send(to, tag, bytes, options);
  }

  route(tag: Tag, handler: (message: ReceivedMessage) => void): void {
    this.#routes[tag] = handler;
  }

  /** For multicasts that a fetched state already reflects, and that must therefore have no effect. */
  routeCovered(tag: Tag, handler: (message: ReceivedMessage) => void): void {
    this.#coveredRoutes[tag] = handler;
  }

  get waitingBytes(): number {
    return this.outbox.waitingBytes;
  }

  drop(reason: string): void {
    this.stack.drops.count(this.stack.supervisor.env.log, reason);
  }

  deliver({ sender, to, count, payload, covered }: Message): void {
    if (!isBatchOf(payload, count, Infinity))
      return this.drop(`a malformed batch of messages from ${sender.name}`);
    this.stack.received.messages += count;
    const routes = covered ? this.#coveredRoutes : this.#routes;
    // Listeners may write to what they get, and our own bytes may still be on their way to the others.
    const batch = new BatchReader(sender.id === this.stack.self.id ? Buffer.from(payload) : payload);
    this.events.pushSeries(() => {
      for (let bytes; (bytes = batch.next());) {
        // A newer release may send other kinds. The rest of the batch must still be delivered.
        if (batch.tag >= KNOWN_TAGS) this.drop(`a message of an unknown kind from ${sender.name}`);
        else routes[batch.tag]?.({ sender, multicast: !to, payload: bytes });
      }
      return false;
    });
  }
}
