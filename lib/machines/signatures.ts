/*
 * The types of `submit` and `query`, read off the overloads of a machine's methods.
 */

/** A machine whose type is not known declares its input as `never`, so that any other type fits it. */
type Input<Args extends unknown[]> = Args extends []
  ? undefined
  : [Args[0]] extends [never]
    ? unknown
    : Args[0];

/**
 * The `[input, result]` of each overload, in the order of declaration. Inference sees only the last signature of a
 * type. Putting those that have been found in front uncovers the one before, until one comes up twice.
 */
type Overloads<Method, Found = unknown, List extends [unknown, unknown][] = []> = Found & Method extends (
  ...args: infer Args
) => infer Result
  ? true extends IsAmong<[Input<Args>, Result], List[number]>
    ? List
    : Overloads<Method, Found & ((...args: Args) => Result), [[Input<Args>, Result], ...List]>
  : List;

/** Includes `true` if `One` is a member of the union `Many`. */
type IsAmong<One, Many> = Many extends unknown ? ([One, Many] extends [Many, One] ? true : false) : never;

/** The overloads of a method that the machine may lack. `Required` also makes the compiler compare handles by their members. */
type OverloadsOf<M, Name extends string> =
  Required<M> extends Record<Name, infer Method> ? Overloads<Method> : [[never, never]];

/** One overload of `submit` or `query`. The input may be left out if the machine takes `undefined`. */
type Signature<Taken, Result, Options> = {
  // As a method it is compared bivariantly, so that a handle also fits the type of a plain one.
  /** The call. */
  call(
    ...args: undefined extends Taken ? [input?: Taken, options?: Options] : [input: Taken, options?: Options]
  ): Promise<Result>;
}['call'];

/** A signature for each `[input, result]` of the list, in its order. */
type Signatures<List, Options> = List extends [[infer Taken, infer Result], ...infer Rest]
  ? Signature<Taken, Result, Options> & (Rest extends [] ? unknown : Signatures<Rest, Options>)
  : Signature<never, never, Options>;

/** Several overloads are followed by one for an input that may be any of them. */
type WithFallback<List extends [unknown, unknown][]> = List extends [] | [unknown]
  ? List
  : [...List, [List[number][0], List[number][1]]];

/** Calls the machine's `apply` or `query`. It has an overload for each of theirs, which resolves to that one's result. */
export type MachineCall<M, Name extends 'apply' | 'query', Options> = Signatures<
  WithFallback<OverloadsOf<M, Name>>,
  Options
>;
