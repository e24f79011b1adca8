import type { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import type { MapEntry } from '../../blocks/map/types.js';
import { QuorateError } from '../../core/errors.js';
import type { ReadOptions } from '../../machines/call-options.js';
import { unescapeKey } from './keys.js';

/** A store's callers are separate requests, to which it does not matter that a later write has overtaken a read. */
export const reread = <T>(read: () => Promise<T>): Promise<T> =>
  read().catch((error: unknown) => {
    if (error instanceof QuorateError && error.code === 'READ_OVERTAKEN') return reread(read);
    throw error;
  });

/** The entries under a prefix, in pages that are not empty. */
export async function* pagesUnder<V>(
  map: ReplicatedMap<V>,
  prefix: string,
  options: ReadOptions,
): AsyncGenerator<readonly MapEntry<V>[], void> {
  for (let after: string | undefined, more = true; more;) {
    const page = await reread(() => map.list({ ...options, prefix, after }));
    if (page.entries.length > 0) yield page.entries;
    more = page.more;
    after = page.entries.at(-1)?.key;
  }
}

/** The entries under a prefix. Each key is what `escapeKey` was given. */
export async function* entriesUnder<V>(
  map: ReplicatedMap<V>,
  prefix: string,
  options: ReadOptions,
): AsyncGenerator<[key: string, value: V], void> {
  for await (const entries of pagesUnder(map, prefix, options))
    for (const { key, value } of entries) yield [unescapeKey(key.slice(prefix.length)), value];
}
