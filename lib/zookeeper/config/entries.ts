import { errorAt } from '../../config/model/description.js';
import { suggest } from '../../util/suggest.js';
import { quote } from '../../config/model/wording.js';
import type { QuorateError } from '../../core/errors.js';
import { Entry } from './entry.js';

const PREFIX = 'zookeeper.';

/** ZooKeeper reads these only as flags, and without its prefix. */
const FLAG_ONLY = /^(jute\.maxbuffer$|readonlymode\.|znode\.container\.|java\.security\.)/;

const nameOf = (key: string): string => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : key);

/**
 * The entries of zoo.cfg and the flags, by their names without `zookeeper.`. It remembers which were
 * asked for, so that none of the rest goes unexamined.
 */
export class Entries {
  /** Lines for the log. */
  readonly notes: string[] = [];
  /** Every name that was asked for, whether it was set or not. */
  readonly asked = new Set<string>();
  readonly #byName = new Map<string, Entry>();
  readonly #flags = new Set<Entry>();

  constructor(
    /** The file, for errors about what it lacks. */
    readonly origin: string,
    written: readonly Entry[],
    readonly properties: Readonly<Record<string, string>> = {},
  ) {
    for (const [key, value] of Object.entries(properties)) {
      this.#flags.add(new Entry(key, value.trim(), `-D${key}`));
    }
    // ZooKeeper sets its properties from the file once the flags are in, so the file wins where it counts.
    const all = [...this.#flags, ...written];
    const inert = all.filter((entry) => this.isInertInZooKeeper(entry));
    const effective = all.filter((entry) => !this.isInertInZooKeeper(entry));
    for (const entry of [...inert, ...effective]) this.#set(entry);
  }

  #set(entry: Entry): void {
    const earlier = this.#byName.get(nameOf(entry.key));
    if (earlier && earlier.verbatim !== entry.verbatim) {
      this.note(entry, `overrides the value from ${earlier.place}.`);
    }
    this.#byName.set(nameOf(entry.key), entry);
  }

  /** Whether it is a flag outside ZooKeeper's names and ours, as the JVM's are. */
  isForeignFlag(entry: Entry): boolean {
    return this.#flags.has(entry) && !/^(zookeeper|quorate)\./.test(entry.key);
  }

  /** Whether it has a prefix too many or too few for ZooKeeper to see it where it stands. */
  isInertInZooKeeper(entry: Entry): boolean {
    if (FLAG_ONLY.test(nameOf(entry.key))) return !this.isForeignFlag(entry);
    return this.#flags.has(entry) ? this.isForeignFlag(entry) : entry.key.startsWith(PREFIX);
  }

  get(name: string): Entry | undefined {
    this.asked.add(name);
    return this.#byName.get(name);
  }

  /** As `get`, but an empty value counts as none. Templates leave those behind. */
  filled(name: string): Entry | undefined {
    const entry = this.get(name);
    return entry?.verbatim === '' ? undefined : entry;
  }

  matching(pattern: RegExp): Entry[] {
    return [...this.#byName.keys()].flatMap((name) => (pattern.test(name) ? (this.get(name) ?? []) : []));
  }

  unasked(): [name: string, entry: Entry][] {
    return [...this.#byName].filter(([name]) => !this.asked.has(name));
  }

  note(entry: Entry, predicate: string): void {
    this.notes.push(`${entry.place}: ${entry.key} ${predicate}`);
  }

  error(message: string): QuorateError {
    return errorAt(this.origin, 'BAD_OPTION', message);
  }

  /** For a key that must be there. A misspelling of it is the likeliest cause. */
  missing(name: string, cure: string): QuorateError {
    const unasked = new Map(this.unasked());
    const misspelt = unasked.get(suggest(name, unasked.keys()) ?? '');
    const isNear = misspelt && Math.abs(misspelt.key.length - name.length) <= 2;
    const hint = isNear ? ` Is ${quote(misspelt.key)} (${misspelt.place}) meant to be it?` : '';
    return this.error(`${name} is not set.${hint} ${cure}`);
  }
}
