import type { z } from 'zod';
import type { Address } from './address.js';
import type { Env, Logger } from './env.js';
import type { Timer } from '../util/clock.js';
import type { Member } from './member.js';
import type { Lane, Message } from './message.js';
import type { Notice } from './notice.js';
import type { VariantOf, Variants } from './schema.js';
import type { View } from './view.js';

/** A service with nothing to call: what it gives is the way that messages and views behave above it. */
export type Guarantee = Record<string, never>;

/** What layers offer to those above them. Add your own by augmenting this interface. */
export interface Services {
  unicast: Guarantee;
  membership: Guarantee;
  'total-order': Guarantee;
  primary: Guarantee;
}

export type ServiceName = keyof Services;

export type OptionSchemas = Readonly<Record<string, z.ZodType>>;
export type OptionsOf<O extends OptionSchemas> = { readonly [Name in keyof O]: z.output<O[Name]> };

export interface OptionProblem {
  readonly option: string;
  /** Cause and cure, in whole sentences. */
  readonly message: string;
}

/** What a layer is. The stack check, the JSON Schema and the reference page all come from this. */
export interface LayerDeclaration<O extends OptionSchemas = OptionSchemas, H extends Variants = Variants> {
  readonly name: string;
  readonly summary?: string;
  readonly options?: O;
  /** Checks options against one another. */
  check?(options: OptionsOf<O>): OptionProblem | undefined;
  /** The kinds of header that this layer puts on messages. */
  readonly header?: H;
  /** Raise it when the header changes: a header of another version is dropped, not misread. */
  readonly version?: number;
  /** Whether all members must have this layer if one does. One that differs is refused when it joins. */
  readonly everywhere?: boolean;
  readonly requires?: readonly ServiceName[];
  readonly provides?: readonly ServiceName[];
}

export interface LayerDefinition extends LayerDeclaration {
  create(stack: Stack, options: OptionsOf<OptionSchemas>): Layer;
}

/** A layer's hooks. Each runs to its end, and a throw stops the member. What it leaves out passes through. */
export interface Layer<H extends Variants = Variants> {
  readonly services?: Partial<Services>;
  /** Acquires files or ports, top layer first. A transport resolves to the address that it took. */
  open?(): Promise<Address | undefined>;
  /** Called in one turn for all layers, bottom first. No input arrives before it. */
  start?(): void;
  /** A message from above. Pass it on with `stack.down`. */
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
  /** Whether this layer holds so much that senders should slow down. Their windows then stay shut. */
  isBackedUp?(multicasts: boolean): boolean;
  /** Whether a message on the `group` lane would go out now. Send a `room` notice when that changes. */
  hasRoom?(to: Member | undefined): boolean;
  /** An orderly close has begun. The member stops within this time, which may be Infinity. */
  closing?(withinMs: number): void;
  /** The first step of an orderly close, top layer first: finishes sending what was accepted. */
  drain?(done: () => void): void;
  /** The second step, top layer first, while the layers below still run. */
  leave?(done: () => void): void;
  /** Releases what `open` acquired. Timers are already cancelled. */
  close?(): Promise<void>;
}

/** The part of a layer's handle that does not depend on its header. */
export interface StackBase {
  readonly env: Env;
  readonly log: Logger;
  /** The member's name. Known from `open` on, like `cluster`. */
  readonly name: string;
  readonly cluster: string;
  /** False if the program gave no name, and `cluster` is the default. */
  readonly isClusterNamed: boolean;
  /** The layers of this stack that are declared `everywhere`, bottom first. */
  readonly commonLayers: readonly string[];
  /** Known from `start` on. */
  readonly self: Member;
  /** The current view, if there is one yet. */
  readonly view: View | undefined;
  /** The nearest provider below of a service that the declaration requires. */
  service<Name extends ServiceName>(name: Name): Services[Name];
  /** The same for a service that the layer can do without. */
  serviceIfAny<Name extends ServiceName>(name: Name): Services[Name] | undefined;
  /** Whether a layer above, or the application, is backed up. */
  isBackedUp(multicasts: boolean): boolean;
  passView(view: View): void;
  up(message: Message): void;
  notify(notice: Notice): void;
  /** For the membership layer: hands a view to every layer and to the application. */
  install(view: View): void;
  /** Repeats until the stack stops. A stalled process gets one late tick, never a burst. */
  every(intervalMs: number, tick: () => void): Timer;
  /** Returns a function that starts ticks, if they are not running. They go on while `tick` returns true. */
  whileBusy(intervalMs: number, tick: () => boolean): () => void;
  /** Brings the end of some IO back as an input. Without `failed`, a failure stops the member. */
  whenDone<T>(work: Promise<T>, done: (value: T) => void, failed?: (error: unknown) => void): void;
  /** Wraps an action so that any number of calls in one turn run it once, at the turn's end. */
  oncePerTurn(action: () => void): () => void;
  /** Counts input that was dropped as malformed or foreign, and logs it at a limited rate. */
  drop(reason: string): void;
  /** Stops the member with an `'error'` event. */
  fail(error: unknown): void;
}

/** A layer's handle on its place in the stack. */
export interface Stack<H extends Variants = Variants> extends StackBase {
  /** A message of this layer's own, for `down` or `Transport.sendToAddress`. */
  compose(to: Member | undefined, lane: Lane, header: VariantOf<H>, payload?: Buffer): Message;
  /** Sends a message of this layer's own. */
  send(to: Member | undefined, lane: Lane, header: VariantOf<H>, payload?: Buffer): void;
  /** Passes a message down, with this layer's header if one is given. */
  down(message: Message, header?: VariantOf<H>): void;
}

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

/** One line of a checked stack. */
export interface ConfiguredLayer {
  readonly definition: LayerDefinition;
  readonly options: OptionsOf<OptionSchemas>;
}
