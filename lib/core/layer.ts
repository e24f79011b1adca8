import type { z } from 'zod';
import type { Address } from './address.js';
import type { Env, Logger } from './env.js';
import type { Timer } from '../util/clock.js';
import type { Member } from './member.js';
import type { Lane, Message } from './message.js';
import type { Notice } from './notice.js';
import type { VariantOf, Variants } from './schema.js';
import type { View } from './view.js';

/** A service with no methods. It promises how messages and views behave above the layer that provides it. */
export type Guarantee = Record<string, never>;

/** The services that layers offer to the layers above them, by name. Augment this interface to add your own. */
export interface Services {
  /** Messages to one member arrive once and in order. */
  unicast: Guarantee;
  /** The member gets views. */
  membership: Guarantee;
  /** All members deliver multicasts in the same order. */
  'total-order': Guarantee;
  /** The voters of consensus follow the members that come and go. */
  primary: Guarantee;
}

/** The name of a service, as `requires` and `provides` list it. */
export type ServiceName = keyof Services;

/** The options of a layer, by name. Each is a type from `option`, or any zod schema. */
export type OptionSchemas = Readonly<Record<string, z.ZodType>>;
/** The checked values of those options. */
export type OptionsOf<O extends OptionSchemas> = { readonly [Name in keyof O]: z.output<O[Name]> };

/** What `check` returns if options do not fit together. */
export interface OptionProblem {
  /** The option to blame. The error points to where it was set. */
  readonly option: string;
  /** What is wrong and how to fix it, in whole sentences. */
  readonly message: string;
}

/** Describes a layer: its name, options, header and services. A stack is checked against this before it runs. */
export interface LayerDeclaration<O extends OptionSchemas = OptionSchemas, H extends Variants = Variants> {
  /** The name that stacks use, such as `EXPIRY`. No other layer may have it. */
  readonly name: string;
  /** What the layer does, in a sentence. */
  readonly summary?: string;
  /** The options that a stack may set. None may be named `protocol`. */
  readonly options?: O;
  /** Checks the options against one another. Returns the problem, or undefined if there is none. */
  check?(options: OptionsOf<O>): OptionProblem | undefined;
  /** The kinds of header that this layer puts on messages, each with its fields. Their order is part of the encoding. */
  readonly header?: H;
  /** The header's version. Raise it when the header changes, so that a header of another version is dropped, not misread. */
  readonly version?: number;
  /** If true, members that have this layer and members that lack it refuse to form a group. */
  readonly everywhere?: boolean;
  /** The services that layers below this one must provide. */
  readonly requires?: readonly ServiceName[];
  /** The services that this layer offers to those above it. */
  readonly provides?: readonly ServiceName[];
}

/** What `defineLayer` returns. Pass it to `Channel.open` in `layers`. */
export interface LayerDefinition extends LayerDeclaration {
  /** Makes the layer for one member. The channel calls this. */
  create(stack: Stack, options: OptionsOf<OptionSchemas>): Layer;
}

/**
 * One member's instance of a layer, as a set of optional hooks. Whatever a layer has no hook for passes through it.
 * Only `open` and `close` may be async. If a hook throws, the member stops with an `'error'` event.
 */
export interface Layer<H extends Variants = Variants> {
  /** The implementations of the services that the declaration lists in `provides`. */
  readonly services?: Partial<Services>;
  /** Acquires files or ports. Called on `connect`, top layer first. A transport resolves to the address that it bound. */
  open?(): Promise<Address | undefined>;
  /** Called when all layers are open, bottom first and in one turn. No message arrives before it. */
  start?(): void;
  /** Takes a message from above. Pass it on with `stack.down`. Its payload is a batch of `count` messages. */
  down?(message: Message): void;
  /**
   * A message from below that has this layer's header, or any message if the layer declares no header.
   * Pass it on with `stack.up`.
   */
  up?(message: Message, header: VariantOf<H>): void;
  /** A notice from below. It goes on upward unless this returns `'consumed'`. */
  notice?(notice: Notice): unknown;
  /**
   * A new view, for every layer, bottom first, between the messages of the old view and the new. A layer
   * that is holding messages back returns `'held'`, and passes the view on later with `stack.passView`.
   */
  view?(view: View): unknown;
  /** Whether this layer holds so many multicasts, or unicasts, that their senders should wait. They do while it is true. */
  isBackedUp?(multicasts: boolean): boolean;
  /** Whether a message on the `group` lane would go out now. Send a `room` notice when that becomes true again. */
  hasRoom?(to: Member | undefined): boolean;
  /** An orderly close has begun. The member stops within this time, which may be Infinity. */
  closing?(withinMs: number): void;
  /** The first step of an orderly close, top layer first. Send what you still hold, and then call `done`. */
  drain?(done: () => void): void;
  /** The second step of an orderly close, top layer first, while the layers below still run. Call `done` at its end. */
  leave?(done: () => void): void;
  /** Releases what `open` acquired. Timers are already cancelled. */
  close?(): Promise<void>;
}

/** The part of a layer's handle that does not depend on its header. */
export interface StackBase {
  /** Clock, randomness, network and disk. A layer that uses only these also runs in the simulator. */
  readonly env: Env;
  /** The member's logger, with this layer's name added. */
  readonly log: Logger;
  /** The member's name. Known from `open` on, like `cluster`. */
  readonly name: string;
  /** The cluster's name. Known from `open` on. */
  readonly cluster: string;
  /** False if the program gave no name, and `cluster` is the default. */
  readonly isClusterNamed: boolean;
  /** The layers of this stack that are declared `everywhere`, bottom first. */
  readonly commonLayers: readonly string[];
  /** This member, as views list it. Known from `start` on. */
  readonly self: Member;
  /** The current view, if there is one yet. */
  readonly view: View | undefined;
  /** Returns a service that the declaration `requires`, from the nearest layer below that provides it. */
  service<Name extends ServiceName>(name: Name): Services[Name];
  /** Returns a service that the layer can do without, or undefined if no layer below provides it. */
  serviceIfAny<Name extends ServiceName>(name: Name): Services[Name] | undefined;
  /** Whether a layer above, or the application, is backed up. */
  isBackedUp(multicasts: boolean): boolean;
  /** Passes on a view for which the `view` hook returned `'held'`. */
  passView(view: View): void;
  /** Passes a message to the layer above, or from the top layer to the application. */
  up(message: Message): void;
  /** Sends a notice to the layers above. */
  notify(notice: Notice): void;
  /** For the membership layer: hands a view to every layer and to the application. */
  install(view: View): void;
  /** Calls `tick` at that interval until the member stops. After a stall of the process, it is called once, not in a burst. */
  every(intervalMs: number, tick: () => void): Timer;
  /** Returns a function that starts ticks, if they are not running. They go on while `tick` returns true. */
  whileBusy(intervalMs: number, tick: () => boolean): () => void;
  /** Calls `done` or `failed` like a hook when `work` settles. Without `failed`, a failure stops the member. */
  whenDone<T>(work: Promise<T>, done: (value: T) => void, failed?: (error: unknown) => void): void;
  /** Wraps an action so that any number of calls in one turn run it once, at the turn's end. */
  oncePerTurn(action: () => void): () => void;
  /** Counts input that was dropped as malformed or foreign, and logs it at a limited rate. */
  drop(reason: string): void;
  /** Stops the member with an `'error'` event. */
  fail(error: unknown): void;
}

/** What a layer uses to reach the layers around it, the member and the clock. `defineLayer` passes it in. */
export interface Stack<H extends Variants = Variants> extends StackBase {
  /** Makes a message with this layer's header, for `down` or `Transport.sendToAddress`. */
  compose(to: Member | undefined, lane: Lane, header: VariantOf<H>, payload?: Buffer): Message;
  /** Sends a new message with this layer's header: to one member, or to all if `to` is undefined. */
  send(to: Member | undefined, lane: Lane, header: VariantOf<H>, payload?: Buffer): void;
  /** Passes a message down, with this layer's header if one is given. */
  down(message: Message, header?: VariantOf<H>): void;
}

/**
 * Defines a layer of your own. Pass the result to `Channel.open` in `layers`, and name the layer in the stack.
 *
 * @param declaration - The layer's name, options, header and services.
 * @param create - Called once for each member, with the checked options. Returns the layer's hooks.
 *
 * @example
 * ```js
 * const audit = defineLayer({ name: 'AUDIT' }, (stack) => ({
 *   up(message) {
 *     stack.log.info({ from: message.sender.name }, 'Received a batch');
 *     stack.up(message);
 *   },
 * }));
 * await Channel.open({ extends: 'elastic', protocols: [{ protocol: 'AUDIT' }] }, { layers: [audit] });
 * ```
 */
export function defineLayer<const O extends OptionSchemas, const H extends Variants>(
  declaration: LayerDeclaration<O, H>,
  create: (stack: Stack<H>, options: OptionsOf<O>) => Layer<H>,
): LayerDefinition {
  // The stack checks options and decodes headers by this same declaration, so the erased types hold.
  return { ...declaration, create } as unknown as LayerDefinition;
}

export const isLayerDefinition = (value: unknown): value is LayerDefinition =>
  typeof (value as Partial<LayerDefinition> | undefined)?.create === 'function' &&
  typeof (value as LayerDefinition).name === 'string';

/** One layer of a checked stack, with the values of its options. */
export interface ConfiguredLayer {
  readonly definition: LayerDefinition;
  readonly options: OptionsOf<OptionSchemas>;
}
