import { unpooled } from '../util/compact-bytes.js';
import type { Env, Logger } from '../core/env.js';
import type { Timer } from '../util/clock.js';
import { invariant } from '../core/errors.js';
import type {
  ConfiguredLayer,
  Layer,
  LayerDefinition,
  ServiceName,
  Services,
  Stack,
  StackBase,
} from '../core/layer.js';
import type { Member } from '../core/member.js';
import { NO_BYTES, type HeaderChain, type Lane, type Message } from '../core/message.js';
import type { Notice } from '../core/notice.js';
import type { VariantOf, Variants } from '../core/schema.js';
import type { Supervisor } from '../core/supervisor.js';
import { every, oncePerTurn, whileBusy } from '../util/timing.js';
import type { View } from '../core/view.js';
import type { Codec } from '../wire/codec.js';
import { headerCodecOf } from '../wire/header.js';
import { layerIdOf } from '../wire/message.js';
import type { DropCounter } from './drop-counter.js';
import { traceMessage, type Direction } from './trace.js';

type Header = VariantOf<Variants>;

/** What all layers of a stack know about their member. It changes as the member opens, starts and installs views. */
export type LocalMember = Pick<
  StackBase,
  'name' | 'cluster' | 'isClusterNamed' | 'commonLayers' | 'self' | 'view'
>;

/** How a layer reaches the layers above and below it. `from` and `below` are its own height. */
export interface Routes {
  down(message: Message, from: number): void;
  up(message: Message, from: number): void;
  notify(notice: Notice, from: number): void;
  install(view: View): void;
  passView(view: View, from: number): void;
  isBackedUp(multicasts: boolean, from: number): boolean;
  service<Name extends ServiceName>(name: Name, below: number): Services[Name] | undefined;
}

// Spelt out, because a spread is several times slower and this runs for every header.
const withHeaders = (
  { sender, to, lane, count, payload, covered }: Message,
  headers?: HeaderChain,
): Message => ({
  sender,
  to,
  lane,
  count,
  headers,
  payload,
  covered,
});

/**
 * The `stack` object that one layer gets. It encodes and decodes that layer's header, and passes its calls up or down.
 */
export class LayerHandle implements Stack {
  readonly env: Env;
  readonly log: Logger;
  readonly definition: LayerDefinition;
  readonly layer: Layer;
  /** Looked up once. Layers differ in shape, so a look-up for each message would be slow. */
  readonly takesDown: boolean;
  readonly #takesUp: boolean;
  readonly #id: number;
  readonly #version: number;
  readonly #codec: Codec<Header> | undefined;
  /** The encoded headers of the kinds that have no fields, once they have been used. */
  readonly #constants = new Map<string, Buffer>();

  constructor(
    { definition, options }: ConfiguredLayer,
    private readonly height: number,
    private readonly member: LocalMember,
    private readonly routes: Routes,
    private readonly supervisor: Supervisor,
    private readonly drops: DropCounter,
    private readonly isTraced: boolean,
  ) {
    this.env = supervisor.env;
    this.log = this.env.log.child({ layer: definition.name });
    this.definition = definition;
    this.#id = layerIdOf(definition.name);
    this.#version = definition.version ?? 1;
    this.#codec = headerCodecOf(definition);
    this.layer = definition.create(this, options);
    this.takesDown = this.layer.down !== undefined;
    this.#takesUp = this.layer.up !== undefined;
  }

  get name(): string {
    return this.member.name;
  }

  get cluster(): string {
    return this.member.cluster;
  }

  get isClusterNamed(): boolean {
    return this.member.isClusterNamed;
  }

  get commonLayers(): readonly string[] {
    return this.member.commonLayers;
  }

  get self(): Member {
    return this.member.self;
  }

  get view(): View | undefined {
    return this.member.view;
  }

  /** Offers a message from below. False if it is not for this layer. */
  receive(message: Message): boolean {
    if (!this.#takesUp) return false;
    if (!this.#codec) {
      if (this.isTraced) this.trace('up', message);
      this.layer.up?.(message, undefined as never);
      return true;
    }
    const { headers } = message;
    if (headers?.layerId !== this.#id) return false;
    if (this.isTraced) this.trace('up', message);
    const header = headers.version === this.#version ? this.#codec.decode(headers.body) : undefined;
    if (header) this.layer.up?.(withHeaders(message, headers.above), header);
    else this.drop('a header that is malformed, or of another version of this layer');
    return true;
  }

  trace(direction: Direction, message: Message): void {
    const { headers } = message;
    const isOurs = headers?.layerId === this.#id && headers.version === this.#version;
    traceMessage(this.log, direction, message, isOurs ? this.#codec?.decode(headers.body)?.type : undefined);
  }

  service<Name extends ServiceName>(name: Name): Services[Name] {
    const { requires } = this.definition;
    invariant(
      requires?.includes(name),
      `${this.definition.name} must list "${name}" in "requires" to use it.`,
    );
    const service = this.serviceIfAny(name);
    invariant(service, `The layer that provides "${name}" does not return it in "services".`);
    return service;
  }

  serviceIfAny<Name extends ServiceName>(name: Name): Services[Name] | undefined {
    return this.routes.service(name, this.height);
  }

  isBackedUp(multicasts: boolean): boolean {
    return this.routes.isBackedUp(multicasts, this.height);
  }

  passView(view: View): void {
    this.routes.passView(view, this.height);
  }

  compose(to: Member | undefined, lane: Lane, header: Header, payload = NO_BYTES): Message {
    return { sender: this.self, to, lane, count: 0, headers: this.#encode(header, undefined), payload };
  }

  send(to: Member | undefined, lane: Lane, header: Header, payload?: Buffer): void {
    this.routes.down(this.compose(to, lane, header, payload), this.height);
  }

  down(message: Message, header?: Header): void {
    const marked = header ? withHeaders(message, this.#encode(header, message.headers)) : message;
    this.routes.down(marked, this.height);
  }

  up(message: Message): void {
    this.routes.up(message, this.height);
  }

  notify(notice: Notice): void {
    this.routes.notify(notice, this.height);
  }

  install(view: View): void {
    this.routes.install(view);
  }

  every(intervalMs: number, tick: () => void): Timer {
    return every(this.env.clock, intervalMs, tick);
  }

  whileBusy(intervalMs: number, tick: () => boolean): () => void {
    return whileBusy(this.env.clock, intervalMs, tick);
  }

  oncePerTurn(action: () => void): () => void {
    return oncePerTurn(this.env.clock, action);
  }

  whenDone<T>(
    work: Promise<T>,
    done: (value: T) => void,
    failed = (error: unknown) => this.fail(error),
  ): void {
    const { supervisor } = this;
    work.then(
      (value) => supervisor.run(() => done(value)),
      (error: unknown) => supervisor.run(() => failed(error)),
    );
  }

  drop(reason: string): void {
    this.drops.count(this.log, reason);
  }

  fail(error: unknown): void {
    this.supervisor.fail(error);
  }

  #encode(header: Header, above: HeaderChain | undefined): HeaderChain {
    const body = this.#constants.get(header.type) ?? this.#bodyOf(header);
    return { layerId: this.#id, version: this.#version, body, above };
  }

  #bodyOf(header: Header): Buffer {
    invariant(this.#codec, 'A layer must declare a "header" to send one.');
    // Unpooled, because a send window may keep the message for a long time.
    const body = unpooled(this.#codec.encode(header));
    if (body.length === 1 && Object.keys(this.definition.header?.[header.type] ?? {}).length === 0)
      this.#constants.set(header.type, body);
    return body;
  }
}
