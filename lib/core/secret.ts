import { inspect } from 'node:util';

export const SHORTEST_SECRET = 16;
export const HIDDEN = '(hidden)';

/** Text that no log, error or listing can show by accident. */
export class Secret {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  reveal(): string {
    return this.#text;
  }

  toString(): string {
    return HIDDEN;
  }

  toJSON(): string {
    return HIDDEN;
  }

  [inspect.custom](): string {
    return HIDDEN;
  }
}
