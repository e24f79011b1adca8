import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Channel } from 'quorate';

/**
 * Runs `story` with the members A, B and C. To keep the examples short they share this process, but they
 * talk over TCP and write to disk as separate processes would.
 */
export async function withThreeMembers(cluster, options, story) {
  const directory = await mkdtemp(join(tmpdir(), 'quorate-example-'));
  const channels = await Promise.all(
    ['A', 'B', 'C'].map((name) =>
      Channel.open('raft', { ...options, name, properties: { data_dir: join(directory, name) } }),
    ),
  );
  try {
    await Promise.all(channels.map((channel) => channel.connect(cluster).then(() => channel.ready())));
    await story(...channels);
  } finally {
    await Promise.all(channels.map((channel) => channel.close()));
    await rm(directory, { recursive: true });
  }
}
