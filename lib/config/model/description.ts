import { QuorateError, type ErrorCode } from '../../core/errors.js';

/** A stack as it was written, whatever its format: names are unchecked and placeholders unfilled. */
export interface StackDescription {
  readonly place: Place;
  /** Undefined for a stack object. */
  readonly file?: string;
  /** The `extends` setting: the stack that `entries` change. */
  readonly base?: Setting | undefined;
  /** Bottom first. */
  readonly entries: readonly Entry[];
}

/** One layer as it was written, or an include. */
export interface Entry {
  readonly name: string;
  readonly place: Place;
  readonly settings: readonly Setting[];
}

/** An attribute in XML, or a key and its value in JSON. */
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

/** The key, or attribute of `<config>`, that names the stack to start from. */
export const EXTENDS_KEY = 'extends';

/** In a stack that extends another, these settings are no options: they say where a new layer goes. */
export const isPosition = ({ name }: Pick<Setting, 'name'>): boolean => name === 'above' || name === 'below';

/** The entry with that setting, in place of any that has the same name. */
export const withSetting = (entry: Entry, setting: Setting): Entry => ({
  ...entry,
  settings: [...entry.settings.filter(({ name }) => name !== setting.name), setting],
});
