import { Buffer } from 'node:buffer';
import { checkKeys, flagOf, payloadBytes } from '../core/arguments.js';
import { Tag, type Messenger, type ReceivedMessage } from '../channel/messenger.js';
import { checkedCodec, type CheckedCodec, type ValueCodec } from '../machines/value-codec.js';
import { checkWaitOptions, type WaitOptions } from '../core/wait-options.js';
import { QuorateError } from '../core/errors.js';
import type { Member } from '../core/member.js';
import { checkName } from '../core/names.js';
import { viewOf } from '../util/buffer-view.js';
import { readText } from '../util/short-text.js';

/** The options of `channel.topic`. */
export interface TopicOptions<T> {
  /** How values are encoded. The default is JSON. */
  readonly codec?: ValueCodec<T>;
  /** Whether this handle's subscribers also get what this member publishes. The default is true. */
  readonly echo?: boolean;
}

type Subscriber = (sender: Member, value: Buffer) => void;

/* A topic's message is the length of the topic's name (u8), the name, and the value. */

/** Hands one channel's topic messages to their subscribers. */
export class TopicRouter {
  readonly #subscribers = new Map<string, readonly Subscriber[]>();

  constructor(
    readonly messenger: Messenger,
    readonly isOwn: (member: Member) => boolean,
  ) {
    messenger.route(Tag.topic, (message) => this.#receive(message));
  }

  /** The lists are replaced and never changed, so a subscriber may come or go during a delivery. */
  subscribe(name: string, subscriber: Subscriber): () => void {
    const subscribers = this.#subscribers;
    subscribers.set(name, [...(subscribers.get(name) ?? []), subscriber]);
    return () => {
      const rest = subscribers.get(name)?.filter((other) => other !== subscriber) ?? [];
      if (rest.length > 0) subscribers.set(name, rest);
      else subscribers.delete(name);
    };
  }

  #receive({ sender, payload }: ReceivedMessage): void {
    const end = 1 + (payload[0] ?? 0);
    if (end > payload.length)
      return this.messenger.drop(`a malformed message on a topic from ${sender.name}`);
    for (const subscriber of this.#subscribers.get(readText(payload, 1, end)) ?? []) {
      subscriber(sender, viewOf(payload, end));
    }
  }
}

/** Named multicasts of values. They have the order and the guarantees of `channel.send`, and are not stored. */
export class Topic<T = unknown> {
  readonly #router: TopicRouter;
  readonly #prefix: Buffer;
  readonly #codec: CheckedCodec<T>;
  readonly #echo: boolean;

  /** @internal */
  constructor(
    router: TopicRouter,
    /** The topic's name. */
    readonly name: string,
    options: TopicOptions<T>,
  ) {
    checkName('The name of a topic', name);
    checkKeys('topic', options, ['codec', 'echo']);
    this.#router = router;
    this.#prefix = Buffer.concat([Buffer.of(Buffer.byteLength(name)), Buffer.from(name)]);
    this.#codec = checkedCodec(options.codec);
    this.#echo = flagOf('echo', options.echo) ?? true;
  }

  /** Resolves once the value is accepted for delivery. Waits only when the window is full. */
  publish(value: T, options: WaitOptions = {}): Promise<void> {
    try {
      checkWaitOptions('publish', options);
      const bytes = Buffer.concat([this.#prefix, payloadBytes(this.#codec.encode(value))]);
      return this.#router.messenger.send(undefined, Tag.topic, bytes, options);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /** Calls `listener` with each value that is published from now on. Returns a function that unsubscribes. */
  subscribe(listener: (value: T, sender: Member) => void): () => void {
    if (typeof listener !== 'function') throw new QuorateError('BAD_ARGUMENT', 'subscribe takes a function.');
    return this.#router.subscribe(this.name, (sender, bytes) => {
      if (!this.#echo && this.#router.isOwn(sender)) return;
      let value: T;
      try {
        value = this.#codec.decode(bytes);
      } catch {
        return this.#router.messenger.drop(
          `a value on topic "${this.name}" that its codec cannot read. Give all members the same codec.`,
        );
      }
      listener(value, sender);
    });
  }
}
