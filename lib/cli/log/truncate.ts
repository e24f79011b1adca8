import { QuorateError } from '../../core/errors.js';
import { DamagedStorage } from '../../storage/open/damaged-storage.js';
import { DAMAGE_CURE } from '../../storage/errors.js';
import { readIdentity } from '../../storage/open/identity.js';
import type { StorageEnv } from '../../storage/open/open-storage.js';
import { locate } from './examine.js';

const SEGMENT_BYTES = 16 * 2 ** 20;

/** Gives up a stopped member's log from its first damage on, or only says what that would lose. */
export async function truncate(
  env: StorageEnv,
  path: string,
  acceptsLoss: boolean,
): Promise<{ isDone: boolean; text: string }> {
  const directory = await locate(env.disk, path);
  const { owner } = await readIdentity(directory);
  const storage = await DamagedStorage.open(env, {
    directory: directory.path,
    owner,
    segmentBytes: SEGMENT_BYTES,
  });
  if (!storage)
    throw new QuorateError('DATA_DAMAGED', `Cutting the log would not let ${path} be opened. ${DAMAGE_CURE}`);
  try {
    const { gap } = storage.log;
    if (!gap) return { isDone: true, text: `${path} lacks no entry. Nothing was changed.` };
    const loss = `the entries from index ${gap.first} on`;
    if (!acceptsLoss)
      return {
        isDone: false,
        text: `This would give up ${loss}, which may have been acknowledged. Members repair each other, so start them all first. To go ahead, add --accept-data-loss.`,
      };
    await storage.rewrite();
    return {
      isDone: true,
      text: `Gave up ${loss}. The old files are kept as "damaged-*". Start the members. If they elect no leader, run "quorate members force".`,
    };
  } finally {
    await storage.close();
  }
}
