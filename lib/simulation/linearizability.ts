import { isDeepStrictEqual } from 'node:util';

/** One call in a history, as its caller saw it. */
export interface Operation<Input = unknown> {
  /** What was asked, in the form that the model's `step` takes. */
  readonly input: Input;
  /** What was returned. It is ignored if there is no `end`. */
  readonly output?: unknown;
  /** When the call began, on one clock for the whole history. A call that begins just as another ends overlaps it. */
  readonly start: number;
  /**
   * When the call returned. Leave it out if the outcome is unknown: the operation may then take effect at any later
   * time, or never.
   */
  readonly end?: number | undefined;
}

/** How the object behaves when it gets one call at a time. States and inputs must be JSON values. */
export interface Model<State, Input> {
  /** The state before the first call. */
  readonly initial: State;
  /** Returns the next state and the call's output. It must not change its arguments. */
  step(state: State, input: Input): readonly [next: State, output: unknown];
}

/** Evidence that a history is not linearizable. */
export interface Violation<State, Input> {
  /** The first operation to end whose output no order of the calls can explain. */
  readonly operation: Operation<Input>;
  /** The states that the object may have had before that operation. */
  readonly states: readonly State[];
  /** The other operations that were under way. */
  readonly concurrent: readonly Operation<Input>[];
}

/** One possible linearization of the history so far. The masks say which open operations have taken effect. */
interface Configuration<State> {
  readonly state: State;
  readonly pending: bigint;
  readonly unknown: bigint;
}

const MAX_CONFIGURATIONS = 200_000;

/** A set of configurations. It leaves out one that equals another but has used up more of the unknown operations. */
class ConfigurationSet<State> {
  readonly all: Configuration<State>[] = [];
  readonly #unknownMasks = new Map<string, bigint[]>();

  add(configuration: Configuration<State>): void {
    const key = `${configuration.pending} ${JSON.stringify(configuration.state)}`;
    const masks = this.#unknownMasks.get(key) ?? [];
    if (masks.some((mask) => (mask & configuration.unknown) === mask)) return;
    this.#unknownMasks.set(key, [...masks, configuration.unknown]);
    if (this.all.push(configuration) > MAX_CONFIGURATIONS)
      throw new RangeError(
        'The history has too many operations open at once to check. Spread them over more keys.',
      );
  }
}

/** Goes through the history in order, and linearizes operations only when one that ends requires it. */
class Search<State, Input> {
  configurations: readonly Configuration<State>[];
  /** By their bit. */
  readonly pending = new Map<bigint, Operation<Input>>();
  /** Operations with unknown outcomes. Those with equal inputs are interchangeable, so only the first unused of each kind is tried. */
  readonly #unknown = new Map<string, { input: Input; bits: bigint[] }>();
  #nextUnknownBit = 1n;

  constructor(private readonly model: Model<State, Input>) {
    this.configurations = [{ state: model.initial, pending: 0n, unknown: 0n }];
  }

  begin(operation: Operation<Input>): void {
    if (operation.end === undefined) {
      const key = JSON.stringify([operation.input]);
      const bits = [...(this.#unknown.get(key)?.bits ?? []), (this.#nextUnknownBit <<= 1n)];
      this.#unknown.set(key, { input: operation.input, bits });
      return;
    }
    let bit = 1n;
    while (this.pending.has(bit)) bit <<= 1n;
    this.pending.set(bit, operation);
  }

  /** False if no configuration allows its output. */
  end(operation: Operation<Input>): boolean {
    const [own] = [...this.pending].find(([, open]) => open === operation) as [bigint, unknown];
    const [reached, settled] = [new ConfigurationSet<State>(), new ConfigurationSet<State>()];
    for (const configuration of this.configurations) reached.add(configuration);
    for (const configuration of reached.all) {
      if (configuration.pending & own)
        settled.add({ ...configuration, pending: configuration.pending ^ own });
      else for (const next of this.#successors(configuration)) reached.add(next);
    }
    this.pending.delete(own);
    if (settled.all.length > 0) this.configurations = settled.all;
    return settled.all.length > 0;
  }

  *#successors({ state, pending, unknown }: Configuration<State>): Iterable<Configuration<State>> {
    for (const [bit, operation] of this.pending) {
      if (pending & bit) continue;
      const [next, output] = this.model.step(state, operation.input);
      if (isDeepStrictEqual(output, operation.output)) yield { state: next, pending: pending | bit, unknown };
    }
    for (const { input, bits } of this.#unknown.values()) {
      const bit = bits.find((candidate) => !(unknown & candidate));
      if (bit) yield { state: this.model.step(state, input)[0], pending, unknown: unknown | bit };
    }
  }
}

/**
 * Checks a history against a model, and returns undefined if it is linearizable. Check each independent key by itself,
 * and leave out calls that were certainly refused. The method is Lowe's just-in-time linearization.
 */
export function findViolation<State, Input>(
  model: Model<State, Input>,
  history: readonly Operation<Input>[],
): Violation<State, Input> | undefined {
  const events = history
    .flatMap((operation) => [
      { at: operation.start, isEnd: false, operation },
      ...(operation.end === undefined ? [] : [{ at: operation.end, isEnd: true, operation }]),
    ])
    .sort((a, b) => a.at - b.at || Number(a.isEnd) - Number(b.isEnd));
  const search = new Search(model);
  for (const { isEnd, operation } of events) {
    if (!isEnd) search.begin(operation);
    else if (!search.end(operation))
      return {
        operation,
        states: search.configurations.map(({ state }) => state),
        concurrent: [...search.pending.values()],
      };
  }
  return undefined;
}
