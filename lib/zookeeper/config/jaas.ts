import { errorAt } from '../../config/model/description.js';
import type { QuorateError } from '../../core/errors.js';
import { countLineEnds } from './files.js';

export interface LoginModule {
  readonly className: string;
  readonly options: ReadonlyMap<string, string>;
  /** The file and line. */
  readonly place: string;
}

/** Space or a comment; a quoted text; a word; a sign. */
const TOKEN =
  /(\s+|\/\/.*|\/\*[^]*?\*\/)|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|([\p{L}\p{N}_$*.-]+)|[{};=]/uy;
const CONTROL_FLAG = /^(required|requisite|sufficient|optional)$/i;
const ESCAPES: Partial<Record<string, string>> = {
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};

interface Token {
  readonly isSign: boolean;
  readonly text: string;
  readonly line: number;
}

const unquote = (quoted: string): string =>
  quoted
    .slice(1, -1)
    .replace(/\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))/g, (_all, octal: string | undefined, letter: string) =>
      octal === undefined ? (ESCAPES[letter] ?? letter) : String.fromCharCode(parseInt(octal, 8)),
    );

/** Errors name the line and never a token, since any token may be a password. */
class Tokens {
  readonly #tokens: Token[] = [];
  #next = 0;

  constructor(
    text: string,
    readonly file: string,
  ) {
    const pattern = new RegExp(TOKEN);
    for (let line = 1; pattern.lastIndex < text.length;) {
      const [all, skipped, quoted, word] = pattern.exec(text) ?? [];
      if (all === undefined) {
        const message =
          'A quote or comment is left open, or a character is out of place. ' +
          'Put names and passwords in straight double quotes, and begin comments with //.';
        throw errorAt(`${file}:${line}`, 'BAD_OPTION', message);
      }
      if (!skipped)
        this.#tokens.push({ isSign: !quoted && !word, text: quoted ? unquote(quoted) : all, line });
      line += countLineEnds(all);
    }
  }

  get atEnd(): boolean {
    return this.#next === this.#tokens.length;
  }

  get place(): string {
    return `${this.file}:${(this.#tokens[this.#next] ?? this.#tokens.at(-1))?.line ?? 1}`;
  }

  skip(sign: string): boolean {
    const token = this.#tokens[this.#next];
    const found = token?.isSign === true && token.text === sign;
    if (found) this.#next++;
    return found;
  }

  sign(sign: string, expected: string): void {
    if (!this.skip(sign)) throw this.#unexpected(expected);
  }

  text(expected: string, pattern = /^/): string {
    const token = this.#tokens[this.#next];
    if (!token || token.isSign || !pattern.test(token.text)) throw this.#unexpected(expected);
    this.#next++;
    return token.text;
  }

  #unexpected(expected: string): QuorateError {
    const form = 'Server { <login module> required user_alice="password" user_bob="password"; };';
    return errorAt(this.place, 'BAD_OPTION', `Expected ${expected}. A section has the form ${form}`);
  }
}

/** The login modules of each section of a JAAS file. */
export function parseJaas(text: string, file: string): Map<string, LoginModule[]> {
  const tokens = new Tokens(text, file);
  const sections = new Map<string, LoginModule[]>();
  while (!tokens.atEnd) {
    const { place } = tokens;
    const name = tokens.text("a section's name");
    tokens.sign('{', "{ after the section's name");
    if (sections.has(name)) throw errorAt(place, 'BAD_OPTION', `${name} is there twice. Merge the sections.`);
    const modules: LoginModule[] = [];
    while (!tokens.skip('}')) modules.push(parseModule(tokens));
    tokens.skip(';');
    sections.set(name, modules);
  }
  return sections;
}

function parseModule(tokens: Tokens): LoginModule {
  const { place } = tokens;
  const className = tokens.text('a login module, or } to end the section');
  tokens.text(
    '"required" after the login module (a semicolon belongs only after the last option)',
    CONTROL_FLAG,
  );
  const options = new Map<string, string>();
  while (!tokens.skip(';')) {
    const name = tokens.text('an option, or ; after the last one');
    tokens.sign('=', "= after the option's name");
    options.set(name, tokens.text('a value in double quotes'));
  }
  return { className, options, place };
}
