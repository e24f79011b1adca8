import type { Snapshots } from './types.js';

/** Reads the latest snapshot, if there is one, and rejects if any of it is damaged. */
export async function checkSnapshot(snapshots: Snapshots): Promise<void> {
  if (!snapshots.latest) return;
  const reader = snapshots.read();
  try {
    while ((await reader.nextChunks()).length > 0);
  } finally {
    await reader.close();
  }
}
