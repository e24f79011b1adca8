import { inspect } from 'node:util';
import { listItems } from '../util/list-items.js';

export const SHORTEST_SECRET = 16;
/** The environment variable that gives the secret if nothing else does. */
export const SECRET_VARIABLE = 'QUORATE_SECRET';
export const SECRETS_EXPECTED = `a secret of ${SHORTEST_SECRET} or more characters, or a list of such with commas between. Make one with "openssl rand -hex 32"`;
export const HIDDEN = '(hidden)';

/** Whether text looks like a URL with a login, or a database's URL, or has a password among its parameters or fields. */
export const mayHoldPassword = (text: string): boolean =>
  /:\/\/[^]*@|(jdbc|postgres|postgresql|mysql|mariadb):(\/|[^]*@)|(password|pwd)['"]?[=:]/i.test(text);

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

/** Takes one or more, with commas or line breaks between them. Undefined if there is none, or one is too short. */
export function parseSecrets(value: string | readonly string[]): Secret[] | undefined {
  const texts = listItems([value].flat().flatMap((text) => text.split('\n')));
  const isFit = texts.length > 0 && texts.every(({ length }) => length >= SHORTEST_SECRET);
  return isFit ? texts.map((text) => new Secret(text)) : undefined;
}
