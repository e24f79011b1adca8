import { QuorateError } from '../../core/errors.js';
import { stateFull, type MachineContext } from '../../core/machine.js';
import type { Span } from '../store/span.js';
import { AGES_BYTES, bytesOfAge } from './ages.js';
import type { Write } from './command.js';
import { PERMANENT, type Lifetime } from './entry.js';
import { bytesOfEntry, bytesOfMap, bytesOfStored, mostBytesOfMap, type Maps } from './maps.js';
import { BYTES_PER_STEP, ENTRIES_PER_STEP } from './step.js';

/** A write that may bring its lifetime with it. */
export type Put = Write & { readonly lifetime?: Lifetime };

export const lifetimeFor = (
  { ttlMs, ephemeral, pinned, lifetime }: Put,
  context: MachineContext,
): Lifetime =>
  ttlMs || ephemeral || pinned
    ? { expiresAt: ttlMs && context.expiryTime + ttlMs, session: ephemeral ? context.session : 0, pinned }
    : (lifetime ?? PERMANENT);

const bytesOfPut = (map: string, put: Put, context: MachineContext): number =>
  put.value ? bytesOfEntry(map, put.key, put.value.length, lifetimeFor(put, context)) : 0;

const NONE: readonly never[] = [];

/** Without a look at what the writes replace. */
function surelyFit(map: string, puts: readonly Put[], room: number, context: MachineContext): boolean {
  let most = 0;
  for (const put of puts) if (put.value) most += bytesOfPut(map, put, context) + bytesOfAge(put.key);
  return most === 0 || (most <= room && context.hasRoomFor(most + mostBytesOfMap(map)));
}

const allPinned = (map: string, maxBytes: number): QuorateError =>
  new QuorateError(
    'STATE_FULL',
    `Map "${map}" has reached its maxBytes of ${maxBytes}, and its entries are pinned, so nothing was done. Delete some, let them expire, or raise maxBytes.`,
  );

/**
 * The keys to evict so that the writes fit, both in a command's `bound`, unless that is 0, and in the state. Throws if they
 * cannot fit. It changes no entry.
 */
export function roomFor(
  maps: Maps,
  map: string,
  puts: readonly Put[],
  bound: number,
  context: MachineContext,
): readonly Span[] {
  const maxBytes = bound < 0 ? Math.ceil((context.stateLimit * -bound) / 100) : bound;
  if (maxBytes > 0) maps.indexAges(map);
  const store = maps.stores.get(map);
  const ages = store?.ages;
  const room = maxBytes === 0 ? Infinity : maxBytes - (store?.bytes ?? 0) - (ages?.bytes ?? 0);
  if (surelyFit(map, puts, room, context)) return NONE;
  const ageBytes = (key: Span): number => ages?.bytesOf(key) ?? (maxBytes > 0 ? bytesOfAge(key) : 0);

  const lastPuts = new Map(puts.map((put) => [put.key.toString(), put]));
  let [added, growth, size] = [0, 0, store?.size ?? 0];
  for (const put of lastPuts.values()) {
    const { key } = put;
    const current = store?.get(key);
    const bytes = put.value ? bytesOfPut(map, put, context) + ageBytes(key) : 0;
    added += bytes;
    growth += bytes - (current ? bytesOfStored(map, key, current) + ageBytes(key) : 0);
    size += (put.value ? 1 : 0) - (current ? 1 : 0);
  }
  if (maxBytes > 0 && added > maxBytes)
    throw new QuorateError(
      'TOO_LARGE',
      `This write takes ${added} bytes, and map "${map}" has a maxBytes of ${maxBytes}. Write less at once, or raise maxBytes.`,
    );

  const mapBytes = bytesOfMap(map) + (ages || maxBytes > 0 ? AGES_BYTES : 0);
  const stateGrowth = growth + (Math.sign(size) - Number(store !== undefined)) * mapBytes;
  const fitsState = (freed: number): boolean =>
    stateGrowth <= freed || context.hasRoomFor(stateGrowth - freed);
  const evicted: Span[] = [];
  let freed = 0;
  if (store && ages && maxBytes > 0 && added > 0) {
    // A write always frees what it adds above the bound. A map that was above it before shrinks by a step, and only
    // once its index is whole, so that the oldest entries go.
    const excess = store.bytes + ages.bytes + growth - maxBytes;
    const [least, most] = [
      Math.min(excess, growth),
      ages.isWhole ? Math.min(excess, growth + BYTES_PER_STEP) : 0,
    ];
    let stepLeft = ENTRIES_PER_STEP;
    const isEnough = (): boolean => freed >= least && (freed >= most || stepLeft-- <= 0) && fitsState(freed);
    if (isEnough()) return NONE;
    for (const key of ages.oldestFirst()) {
      if (lastPuts.has(key.toString())) continue;
      evicted.push(key);
      freed += bytesOfStored(map, key, store.get(key)) + bytesOfAge(key);
      if (isEnough()) return evicted;
    }
    if (freed < least && ages.isWhole) throw allPinned(map, maxBytes);
  }
  if (!fitsState(freed)) throw stateFull();
  return evicted;
}
