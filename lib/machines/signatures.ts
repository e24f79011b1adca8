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
 * The `[input, result]` of each overload, in the order of declaration. TypeScript infers only from a type's last
 * signature. Intersecting the signatures found so far with the method uncovers the previous signature. The recursion
 * ends when a signature comes up twice.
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
  // A method is compared bivariantly, so that a typed handle is assignable to a plain `MachineHandle`.
  /** The call. */
  call(
    ...args: undefined extends Taken ? [input?: Taken, options?: Options] : [input: Taken, options?: Options]
  ): Promise<Result>;
}['call'];

/** A signature for each `[input, result]` of the list, in its order. */
type Signatures<List, Options> = List extends [[infer Taken, infer Result], ...infer Rest]
  ? Signature<Taken, Result, Options> & (Rest extends [] ? unknown : Signatures<Rest, Options>)
  : Signature<never, never, Options>;

/** If there are several overloads, appends one more that accepts the union of their inputs. */
type WithFallback<List extends [unknown, unknown][]> = List extends [] | [unknown]
  ? List
  : [...List, [List[number][0], List[number][1]]];

/** Calls the machine's `apply` or `query`. Each overload of that method has an overload here, with the same result type. */
export type MachineCall<M, Name extends 'apply' | 'query', Options> = Signatures<
  WithFallback<OverloadsOf<M, Name>>,
  Options
>;
