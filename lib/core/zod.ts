/*
 * The part of zod that we use. Each of zod's entry points loads all of it, with every locale, so the build
 * replaces this module's output with a bundle of just these exports: see trim-zod.js.
 */

export type * from 'zod';
export {
  array,
  boolean,
  discriminatedUnion,
  enum,
  globalRegistry,
  int,
  literal,
  looseObject,
  NEVER,
  number,
  object,
  registry,
  strictObject,
  string,
  stringbool,
  toJSONSchema,
  union,
  unknown,
} from 'zod';
