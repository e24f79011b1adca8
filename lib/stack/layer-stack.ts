import type { Address } from '../core/address.js';
import { randomId, type Env } from '../core/env.js';
import { invariant } from '../core/errors.js';
import type { ConfiguredLayer, Layer, ServiceName, Services } from '../core/layer.js';
import { frozenMember, type Member } from '../core/member.js';
import type { Message } from '../core/message.js';
import type { Notice } from '../core/notice.js';
import type { View } from '../core/view.js';
import { DropCounter } from './drop-counter.js';
import { LayerHandle, type LocalMember, type Routes } from './layer-handle.js';
import { traceMessage, type Direction } from './trace.js';
import { Supervisor } from '../core/supervisor.js';

/** What sits on top of a stack. */
export interface StackUser {
  up(message: Message): void;
  notice(notice: Notice): void;
  view(view: View): void;
  isBackedUp(): boolean;
  /** The stack has stopped, and waits to be closed. */
  failed(error: unknown): void;
}

/** Counts one direction of a member's traffic. It is touched once per batch, never per message. */
class TrafficCounter {
  /** The application's messages, counted at the top of the stack. */
  messages = 0;
  /** The messages of all layers and the size of their payloads, counted at the transport. */
  batches = 0;
  bytes = 0;

  add(payload: Buffer): void {
    this.batches++;
    this.bytes += payload.length;
  }
}

/** The layers of one member. It passes messages, notices and views between them. The transport has height 0. */
export class LayerStack implements LocalMember, Routes {
  readonly supervisor: Supervisor;
  readonly drops: DropCounter;
  readonly commonLayers: readonly string[];
  /** Read from the logger once, so that the check costs almost nothing per message. */
  readonly isTraced: boolean;
  readonly sent = new TrafficCounter();
  readonly received = new TrafficCounter();
  cluster = '';
  isClusterNamed = false;
  view: View | undefined;
  #self: Member | undefined;
  readonly #handles: LayerHandle[] = [];
  /** The layers that can be out of room. */
  readonly #limiters: readonly Layer[];
  readonly #opened: LayerHandle[] = [];

  constructor(
    layers: readonly ConfiguredLayer[],
    env: Env,
    readonly name: string,
    private readonly user: StackUser,
  ) {
    this.drops = new DropCounter(env.clock);
    this.supervisor = new Supervisor(env, (error) => user.failed(error));
    this.isTraced = env.log.isLevelEnabled?.('trace') ?? false;
    this.commonLayers = layers
      .filter(({ definition }) => definition.everywhere)
      .map(({ definition }) => definition.name);
    for (const [height, layer] of layers.entries())
      this.#handles.push(
        new LayerHandle(layer, height, this, this, this.supervisor, this.drops, this.isTraced),
      );
    this.#limiters = this.#handles.map(({ layer }) => layer).filter((layer) => layer.hasRoom !== undefined);
  }

  get started(): boolean {
    return this.#self !== undefined;
  }

  get self(): Member {
    invariant(this.#self, '"self" is known only from "start" on.');
    return this.#self;
  }

  service<Name extends ServiceName>(name: Name, below = this.#handles.length): Services[Name] | undefined {
    for (let height = below - 1; height >= 0; height--) {
      const service = this.#handles[height]?.layer.services?.[name];
      if (service) return service;
    }
    return undefined;
  }

  /**
   * Opens the layers, top first. The port is bound last, so that no peer meets a member whose files then prove
   * unusable.
   */
  async open(cluster: string, isClusterNamed: boolean): Promise<void> {
    this.cluster = cluster;
    this.isClusterNamed = isClusterNamed;
    let address: Address | undefined;
    for (const handle of this.#handles.toReversed()) {
      if (this.supervisor.stopped) return;
      address = await handle.layer.open?.();
      this.#opened.unshift(handle);
    }
    invariant(address, 'The "open" of a transport must resolve to its address.');
    this.#self = frozenMember({ id: randomId(this.supervisor.env.random), name: this.name, address });
    for (const { layer } of this.#handles) this.supervisor.run(() => layer.start?.());
  }

  down(message: Message, from = this.#handles.length): void {
    if (this.supervisor.stopped) return;
    if (this.isTraced) this.#trace('down', message, from);
    for (let height = from - 1; height >= 0; height--) {
      const { layer, takesDown } = this.#handles[height] as LayerHandle;
      if (this.isTraced && height === 0) this.#trace('down', message, height);
      if (height === 0) this.sent.add(message.payload);
      if (takesDown) return layer.down?.(message);
    }
  }

  up(message: Message, from: number): void {
    if (this.supervisor.stopped) return;
    if (this.isTraced && from === 0) this.#trace('up', message, from);
    if (from === 0) this.received.add(message.payload);
    for (let height = from + 1; height < this.#handles.length; height++) {
      if ((this.#handles[height] as LayerHandle).receive(message)) return;
    }
    if (!message.headers) {
      if (this.isTraced) this.#trace('up', message, this.#handles.length);
      return this.user.up(message);
    }
    const reason = `a message from ${message.sender.name} for a layer that is not here. Give all members the same stack.`;
    this.drops.count(this.supervisor.env.log, reason);
  }

  notify(notice: Notice, from: number): void {
    if (this.supervisor.stopped) return;
    for (let height = from + 1; height < this.#handles.length; height++) {
      if ((this.#handles[height] as LayerHandle).layer.notice?.(notice) === 'consumed') return;
    }
    this.user.notice(notice);
  }

  install(view: View): void {
    if (this.supervisor.stopped) return;
    this.view = view;
    this.passView(view, -1);
  }

  passView(view: View, from: number): void {
    if (this.supervisor.stopped) return;
    for (const { layer } of this.#handles.slice(from + 1)) if (layer.view?.(view) === 'held') return;
    this.user.view(view);
  }

  isBackedUp(multicasts: boolean, from: number): boolean {
    return (
      this.user.isBackedUp() ||
      this.#handles.some(({ layer }, height) => height > from && layer.isBackedUp?.(multicasts))
    );
  }

  hasRoom(to: Member | undefined): boolean {
    return this.#limiters.every((layer) => layer.hasRoom?.(to) ?? true);
  }

  announceClosing(withinMs: number): void {
    for (const { layer } of this.#handles) this.supervisor.run(() => layer.closing?.(withinMs));
  }

  /** Runs one step of an orderly close through all layers, top first. */
  windDown(step: 'drain' | 'leave', done: () => void, from = this.#handles.length): void {
    const layer = this.#handles[from - 1]?.layer;
    if (!layer) return done();
    const next = (): void => this.windDown(step, done, from - 1);
    if (layer[step]) layer[step](next);
    else next();
  }

  /** Call it only once `open` has settled. The port is freed first, so that peers know at once. */
  async close(): Promise<void> {
    this.supervisor.stop();
    for (const { layer, log } of this.#opened.splice(0)) {
      try {
        await layer.close?.();
      } catch (error) {
        log.error({ err: error }, 'Could not close cleanly');
      }
    }
  }

  #trace(direction: Direction, message: Message, height: number): void {
    const handle = this.#handles[height];
    if (handle) handle.trace(direction, message);
    else traceMessage(this.supervisor.env.log.child({ layer: 'channel' }), direction, message);
  }
}
