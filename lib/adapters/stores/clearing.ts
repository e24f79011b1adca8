import type { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import type { WaitOptions } from '../../core/wait-options.js';
import { pagesUnder } from './reads.js';

/**
 * Deletes the entries under a prefix, each in one command with its `keysOf`. A map's `clear` spares what is written
 * while it runs, and a count or a session that is written then carries on what it held before.
 */
export async function deleteUnder(
  map: ReplicatedMap,
  prefix: string,
  wait: WaitOptions,
  keysOf = (key: string): string[] => [key],
): Promise<void> {
  for await (const entries of pagesUnder(map, prefix, wait))
    await map.update({ delete: entries.flatMap(({ key }) => keysOf(key)) }, wait);
}
