import { inspect } from 'node:util';

export const SHORTEST_SECRET = 16;
export const HIDDEN = '(hidden)';

/** Text that no log, error or listing can show by accident. */
export class Secret {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  /** The secret itself. */
  reveal(): string {
    return this.#text;
  }

  /** Returns "(hidden)". */
  toString(): string {
    return HIDDEN;
  }

  /** Returns "(hidden)". */
  toJSON(): string {
    return HIDDEN;
  }

  /** Returns "(hidden)". */
  [inspect.custom](): string {
    return HIDDEN;
  }
}
