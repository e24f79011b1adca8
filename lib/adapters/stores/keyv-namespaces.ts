import { refuseArgument } from '../../core/arguments.js';
import { describeValue } from '../../core/names.js';

/** The quotes end the name, so that no namespace's prefix begins another's. */
const prefixOf = (namespace: string | undefined): string => JSON.stringify(namespace ?? '');

/**
 * The namespace of each call to one store. Keyv assigns its namespace to the store once, and passes none with a call,
 * so a second Keyv overwrites that of the first. Keyv 5 also puts it before each key. Where that does not tell which
 * Keyv has called, the call is refused, since it could read or clear the entries of the other.
 */
export class Namespaces {
  current: string | undefined;
  /** How often a Keyv has overwritten the namespace of another. */
  epoch = 0;
  #prefix = prefixOf(undefined);
  /** The namespaces that a later Keyv has overwritten. */
  readonly #earlier = new Set<string | undefined>();
  #isAssigned = false;
  #isNextFromNewKeyv = false;
  #keyv6Count = 0;

  get isKeyv6(): boolean {
    return this.#keyv6Count > 0;
  }

  keyv5Attaches(): void {
    this.#isNextFromNewKeyv = true;
  }

  keyv6Attaches(): void {
    this.#keyv6Count++;
  }

  assign(namespace: string | undefined): void {
    if (namespace !== this.current) {
      if (this.#keyv6Count > 1) this.#refuse(namespace);
      if (this.#isNextFromNewKeyv && this.#isAssigned && !this.isKeyv6) {
        this.#earlier.add(this.current);
        this.epoch++;
      }
    }
    this.current = namespace;
    this.#prefix = prefixOf(namespace);
    this.#isAssigned = true;
    this.#isNextFromNewKeyv = false;
  }

  prefixOfKey(key: string): string {
    if (this.#earlier.size === 0) return this.#prefix;
    const all = new Set([...this.#earlier, this.current]);
    const owners = [...all].filter((namespace) => namespace && key.startsWith(`${namespace}:`));
    return owners.length === 1 ? prefixOf(owners[0]) : this.#refuse();
  }

  /** For a call with no key, by a Keyv that has had the store since `epoch` or before. */
  prefixSince(epoch: number): string {
    return epoch === this.epoch ? this.#prefix : this.#refuse();
  }

  #refuse(...further: (string | undefined)[]): never {
    const names = [...new Set([...this.#earlier, this.current, ...further])].map(describeValue).join(' and ');
    return refuseArgument(
      `One KeyvStore serves the namespaces ${names}, and Keyv does not say which of them a call is for. Give each Keyv a new KeyvStore(channel) of its own.`,
    );
  }
}
