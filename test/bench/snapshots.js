import { once } from 'node:events';

/** The calls about snapshots that a member answers. `channelOf` gives its channel, once it has one. */
export const snapshotCalls = (channelOf) => ({
  snapshotIndex: () => channelOf().status().snapshotIndex,

  /** A backup begins with a snapshot, which frees the log before it. Reading the backup would only add garbage. */
  async takeSnapshot() {
    const backup = channelOf().backup({ timeout: 300_000 });
    await once(backup, 'readable');
    backup.destroy();
  },
});
