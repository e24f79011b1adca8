import { QuorateError, type ErrorCode } from '../../core/errors.js';

/** A stack as it was written, whatever its format: names are unchecked and placeholders unfilled. */
export interface StackDescription {
  readonly place: Place;
  /** Undefined for a stack object. */
  readonly file?: string;
  /** Bottom first. */
  readonly entries: readonly Entry[];
}

export interface Entry {
  readonly name: string;
  readonly place: Place;
  readonly settings: readonly Setting[];
}

export interface Setting {
  readonly name: string;
  readonly value: unknown;
  readonly place: Place;
}

/** Where something was written, as a message begins: `file:line`, or a position in a stack object. */
export type Place = string;

export const errorAt = (place: Place, code: ErrorCode, message: string, options?: ErrorOptions) =>
  new QuorateError(code, `${place}: ${message}`, options);

/** In JSON and objects, the key that names an entry's layer. */
export const LAYER_KEY = 'protocol';
