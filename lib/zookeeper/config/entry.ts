import { isAbsolute } from 'node:path';
import { errorAt } from '../../config/model/description.js';
import { anyOf, quote } from '../../config/model/wording.js';
import type { QuorateError } from '../../core/errors.js';
import { option } from '../../core/options.js';
import type { Secret } from '../../core/secret.js';
import { parseHost } from './server-entry.js';

const MAX_INT32 = 2 ** 31 - 1;

/** Escapes that Java's own writer makes, and line continuations. Any other backslash is a Windows one. */
const DELIBERATE_ESCAPE = /\\([\\:=#! \n]|u[\da-fA-F]{4})/g;

/** One key with its value, from a file, a flag or an object. Each method reads it as one type, or throws. */
export class Entry {
  constructor(
    readonly key: string,
    /** Messages never show it, since it may be a password. They show what `text` returns. */
    readonly verbatim: string,
    /** The file and line, or the flag. */
    readonly place: string,
    /** The value as it stands in a file, with its escapes. */
    readonly escaped = '',
  ) {}

  /** `predicate` goes on from the key: "is empty. Give it a value." */
  error(predicate: string, options?: ErrorOptions): QuorateError {
    return errorAt(this.place, 'BAD_OPTION', `${this.key} ${predicate}`, options);
  }

  text(): string {
    if (/\\\n[^\n=]*=/.test(this.escaped.replaceAll('\\\\', ''))) {
      throw this.error('ends in a backslash, which joins the next line to it. Remove the backslash.');
    }
    if (/(^|\s)(#|!|\/\/\s)/.test(this.verbatim)) {
      throw this.error('has a comment after it, which counts as part of the value. Move it to its own line.');
    }
    return this.verbatim;
  }

  list(): string[] {
    return this.text()
      .split(/[\s,]+/)
      .filter((item) => item !== '');
  }

  integer(min: number, max = MAX_INT32): number {
    const value = /^([+-]?\d+|0x[\da-f]+)$/i.test(this.text()) ? Number(this.text()) : NaN;
    if (value >= min && value <= max) return value;
    throw this.error(`is ${quote(this.text())}. Give a whole number from ${min} to ${max}, with no unit.`);
  }

  oneOf<const Choice extends string>(choices: readonly Choice[]): Choice {
    const choice = choices.find((each) => each.toLowerCase() === this.text().toLowerCase());
    if (choice === undefined) throw this.error(`is ${quote(this.text())}. Write ${anyOf(choices)}.`);
    return choice;
  }

  boolean(): boolean {
    return this.oneOf(['true', 'false']) === 'true';
  }

  size(): number {
    const { data, error } = option.size().safeParse(this.text());
    if (data !== undefined) return data;
    throw this.error(`${error.issues[0]?.message ?? 'is not valid'}.`);
  }

  secrets(): Secret[] {
    const { data, error } = option.secrets().safeParse(this.text());
    if (data) return data;
    throw this.error(`${error.issues[0]?.message ?? 'is not valid'}.`);
  }

  host(): string {
    const host = parseHost(this.text());
    if (host !== undefined) return host;
    throw this.error(`is ${quote(this.text())}. Give a host name or an IP address, with no port.`);
  }

  path(): string {
    const path = this.text();
    if (this.escaped.replace(DELIBERATE_ESCAPE, '').includes('\\')) {
      throw this.error('has single backslashes, which a properties file drops. Write / or \\\\ for each.');
    }
    if (path === '' || path.includes('\0')) throw this.error(`is ${quote(path)}. Give a path.`);
    if (/^["'“‘]/.test(path)) throw this.error('is in quotes, which count as part of the path. Remove them.');
    if (/^~|\$\{|^\$\w|%\w+%/.test(path)) {
      throw this.error(`is ${quote(path)}, and neither ~ nor variables are expanded. Give the full path.`);
    }
    if (/^[a-z]:[\\/]/i.test(path) && !isAbsolute(path)) {
      throw this.error(`is the Windows path ${quote(path)}. Give a path on this machine.`);
    }
    return path;
  }
}
