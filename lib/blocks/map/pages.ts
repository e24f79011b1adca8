import { nullable, type ValueOf } from '../../core/schema.js';
import { recordCodec } from '../../wire/codec.js';
import { keyAfter } from '../store/byte-store.js';
import { Span } from '../store/span.js';
import type { ChangesQuery, ListQuery } from './codecs.js';
import { revisionOf, valueOf } from './entry.js';
import type { Maps } from './maps.js';
import type { Change } from './segment.js';

/** A page ends with the item that takes it to this size. */
export const PAGE_BYTES = 2 ** 20;
/** What an item counts for beside its bytes, so that a page of small ones is quick to make too. */
const ITEM_BYTES = 64;

/**
 * `revision` is what the page is complete up to. `awaitsRevisions` says that there are entries of format 1, and no
 * revision yet to watch them from. Any command makes revisions begin.
 */
const page = {
  revision: 'long',
  more: 'boolean',
  awaitsRevisions: 'boolean',
  items: [{ key: 'string', value: nullable('bytes'), previous: nullable('bytes'), revision: 'long' }],
} as const;

/** The result of the queries `list` and `changes`. */
export const pageCodec = recordCodec(page);

export type Page = ValueOf<typeof page>;
type Item = Page['items'][number];

const awaitsRevisions = ({ history, stores }: Maps): boolean => !history.hasBegun && stores.size > 0;

export function listPage(maps: Maps, { map, prefix, after, limit }: ListQuery): Buffer {
  const from = after === null || after < prefix ? prefix : keyAfter(after);
  const items: Item[] = [];
  let [bytes, more] = [0, false];
  for (const [key, entry] of maps.stores.get(map)?.entries(from) ?? []) {
    if (!key.startsWith(prefix)) break;
    if ((more = items.length >= limit || bytes >= PAGE_BYTES)) break;
    items.push({ key, value: valueOf(entry).toBuffer(), previous: null, revision: revisionOf(entry) });
    bytes += ITEM_BYTES + key.length + entry.length;
  }
  return pageCodec.encode({
    revision: maps.history.revision,
    more,
    awaitsRevisions: awaitsRevisions(maps),
    items,
  });
}

export function changesPage(maps: Maps, { map, prefix, from, isKeysOnly }: ChangesQuery): Buffer {
  const { history } = maps;
  const wanted = Span.of(prefix);
  const items: Item[] = [];
  let [bytes, reached] = [0, history.revision];
  history.scan(map, from, (change, revision) => {
    const { map: changed, key } = change;
    const { value, previous }: Partial<Change> = isKeysOnly ? {} : change;
    // A change that is passed over counts too, which bounds the work of a watch that matches little.
    bytes += ITEM_BYTES;
    if (changed === map && key.sharedLength(wanted) === wanted.length) {
      items.push({
        key: key.toString(),
        value: value?.toBuffer() ?? null,
        previous: previous?.toBuffer() ?? null,
        revision,
      });
      bytes += key.length + (value?.length ?? 0) + (previous?.length ?? 0);
    }
    if (bytes >= PAGE_BYTES) reached = revision;
    return bytes < PAGE_BYTES;
  });
  const more = reached < history.revision;
  return pageCodec.encode({ revision: reached, more, awaitsRevisions: awaitsRevisions(maps), items });
}
