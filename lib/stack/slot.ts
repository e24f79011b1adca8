import { unpooled } from '../util/compact-bytes.js';
import type { Env, Logger } from '../core/env.js';
import type { Timer } from '../util/clock.js';
import { invariant } from '../core/errors.js';
import type { ConfiguredLayer, Layer, LayerDefinition, Stack } from '../core/layer.js';
import type { Member } from '../core/member.js';
import { NO_BYTES, type HeaderChain, type Lane, type Message } from '../core/message.js';
import type { Notice } from '../core/notice.js';
import type { VariantOf, Variants } from '../core/schema.js';
import type { ServiceName, Services } from '../core/layer.js';
import { every, oncePerTurn, whileBusy } from '../util/timing.js';
import type { View } from '../core/view.js';
import type { Codec } from '../wire/codec.js';
import { headerCodecOf } from '../wire/header.js';
import { layerIdOf } from '../wire/message.js';
import type { LayerStack } from './layer-stack.js';
import { traceMessage, type Direction } from './trace.js';

type Header = VariantOf<Variants>;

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

/** One layer in its place in a stack: puts its header on, takes it off, and reaches its neighbours. */
export class Slot implements Stack {
  readonly env: Env;
  readonly log: Logger;
  readonly definition: LayerDefinition;
  readonly layer: Layer;
  readonly #id: number;
  readonly #version: number;
  readonly #codec: Codec<Header> | undefined;

  constructor(
    private readonly whole: LayerStack,
    private readonly height: number,
    { definition, options }: ConfiguredLayer,
  ) {
    this.env = whole.supervisor.env;
    this.log = this.env.log.child({ layer: definition.name });
    this.definition = definition;
    this.#id = layerIdOf(definition.name);
    this.#version = definition.version ?? 1;
    this.#codec = headerCodecOf(definition);
    this.layer = definition.create(this, options);
  }

  get name(): string {
    return this.whole.name;
  }

  get cluster(): string {
    return this.whole.cluster;
  }

  get isClusterNamed(): boolean {
    return this.whole.isClusterNamed;
  }

  get commonLayers(): readonly string[] {
    return this.whole.commonLayers;
  }

  get self(): Member {
    return this.whole.self;
  }

  get view(): View | undefined {
    return this.whole.view;
  }

  /** Offers a message from below. False if it is not for this layer. */
  receive(message: Message): boolean {
    if (!this.layer.up) return false;
    if (!this.#codec) {
      if (this.whole.isTraced) this.trace('up', message);
      this.layer.up(message, undefined as never);
      return true;
    }
    const { headers } = message;
    if (headers?.layerId !== this.#id) return false;
    if (this.whole.isTraced) this.trace('up', message);
    const header = headers.version === this.#version ? this.#codec.decode(headers.body) : undefined;
    if (header) this.layer.up(withHeaders(message, headers.above), header);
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
    return this.whole.service(name, this.height);
  }

  isBackedUp(multicasts: boolean): boolean {
    return this.whole.isBackedUp(multicasts, this.height);
  }

  passView(view: View): void {
    this.whole.passView(view, this.height);
  }

  compose(to: Member | undefined, lane: Lane, header: Header, payload = NO_BYTES): Message {
    return { sender: this.self, to, lane, count: 0, headers: this.#encode(header, undefined), payload };
  }

  send(to: Member | undefined, lane: Lane, header: Header, payload?: Buffer): void {
    this.whole.down(this.compose(to, lane, header, payload), this.height);
  }

  down(message: Message, header?: Header): void {
    const marked = header ? withHeaders(message, this.#encode(header, message.headers)) : message;
    this.whole.down(marked, this.height);
  }

  up(message: Message): void {
    this.whole.up(message, this.height);
  }

  notify(notice: Notice): void {
    this.whole.notify(notice, this.height);
  }

  install(view: View): void {
    this.whole.install(view);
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
    const { supervisor } = this.whole;
    work.then(
      (value) => supervisor.run(() => done(value)),
      (error: unknown) => supervisor.run(() => failed(error)),
    );
  }

  drop(reason: string): void {
    this.whole.drops.count(this.log, reason);
  }

  fail(error: unknown): void {
    this.whole.supervisor.fail(error);
  }

  #encode(header: Header, above: HeaderChain | undefined): HeaderChain {
    invariant(this.#codec, 'A layer must declare a "header" to send one.');
    // A window may keep the message for long.
    return { layerId: this.#id, version: this.#version, body: unpooled(this.#codec.encode(header)), above };
  }
}
