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
type Overloads<Method, Found = unknown, List extends unknown[] = []> = Found & Method extends (
  ...args: infer Args
) => infer Result
  ? true extends IsAmong<[Input<Args>, Result], List[number]>
    ? List
    : Overloads<Method, Found & ((...args: Args) => Result), [[Input<Args>, Result], ...List]>
  : List;

/** Includes `true` if `One` is a member of the union `Many`. */
type IsAmong<One, Many> = Many extends unknown ? ([One, Many] extends [Many, One] ? true : false) : never;

/** The overloads of a method that the machine may lack. */
type OverloadsOf<M, Name extends string> = Name extends keyof M ? Overloads<NonNullable<M[Name]>> : [];

/** As the compiler does, it takes the first overload that fits. */
type Match<List, Given> = List extends [[infer Taken, infer Result], ...infer Rest]
  ? Given extends Taken
    ? Result
    : Match<Rest, Given>
  : never;

/** Whatever that method of the machine takes: `'apply'` for commands, and `'query'` for queries. */
export type InputOf<M, Name extends 'apply' | 'query'> =
  OverloadsOf<M, Name> extends (infer Each)[] ? (Each extends [infer Taken, unknown] ? Taken : never) : never;

/** What that method of the machine returns for this input. */
export type ResultOf<M, Name extends 'apply' | 'query', Given> = Match<OverloadsOf<M, Name>, Given>;

/** An input and options. The input may be left out if the method takes `undefined`. */
export type CallArguments<Accepted, Given, Options> = undefined extends Accepted
  ? [input?: Given, options?: Options]
  : [input: Given, options?: Options];
