import { DamagedStorage } from './damaged-storage.js';
import { Damage } from '../errors.js';
import { openStorage, type StorageEnv } from './open-storage.js';
import type { Storage, StorageOptions } from '../types.js';

/** A directory that lacks entries which other members may have. */
export interface Repairable {
  readonly damage: Damage;
  readonly damaged: DamagedStorage;
  /** Rewrites the log with what has been fetched, and opens the directory as usual. */
  reopen(): Promise<Storage>;
}

/** As `openStorage`, but it also checks the whole snapshot, and does not give up at damage to that or to the log. */
export async function openRepairable(
  env: StorageEnv,
  options: StorageOptions,
): Promise<Storage | Repairable> {
  try {
    return await openStorage(env, { ...options, checksSnapshot: true });
  } catch (damage) {
    if (!(damage instanceof Damage)) throw damage;
    const damaged = await DamagedStorage.open(env, options);
    if (!damaged) throw damage;
    const reopen = async (): Promise<Storage> => {
      await damaged.rewrite().finally(() => damaged.close());
      return openStorage(env, options);
    };
    if (damaged.log.gap) return { damage, damaged, reopen };
    env.log.warn(
      {},
      `${damage.path} ${damage.problem}. The other files hold the same data. Check this disk.`,
    );
    return reopen();
  }
}
