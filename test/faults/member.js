import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Counter, Lock, ReplicatedMap } from 'quorate';
import { ObjectService } from 'quorate/objects';
import { serve } from '../../dist/lib/cli/demo/remote.js';

/* One real process of the tests beside it. */

let channel, map, counter;
let resets = 0;
/** What has become of the latest `acquire`. */
let claim;

serve({
  async start(stack, name, properties) {
    channel = await Channel.open(stack, { name, properties });
    channel.on('reset', () => resets++);
    map = new ReplicatedMap(channel, 'map');
    counter = new Counter(channel, 'counter');
    await channel.connect('faults');
    await channel.ready();
  },

  status() {
    const { role, leader, voters, clusterId, view } = channel.status();
    return { role, leader, voters, clusterId, members: view.members.length, resets, claim };
  },

  lead: () => channel.transferLeadership(channel.name),

  /** Resolves to the token, and holds the lock until its signal aborts. */
  acquire: () =>
    new Promise((resolve, reject) => {
      claim = {};
      const run = new Lock(channel, 'lock').run(async ({ token, signal }) => {
        resolve(String(token));
        await once(signal, 'abort');
        claim.aborted = signal.reason.code;
      });
      run.catch((error) => {
        claim.rejected = error.code;
        reject(error);
      });
    }),

  /** Files this member's name under the counter's next number. */
  async sign() {
    await map.set(String(await counter.add(1)), channel.name);
  },

  read: async () => ({ count: await counter.get(), entries: await map.entries() }),

  async serveJournal(url) {
    const { handler } = new ObjectService(channel, 'journal', {
      url,
      initial: () => [],
      reads: { lines: (lines) => lines },
      updates: {
        async write(lines, text) {
          await sleep(5);
          lines.push({ text, receipt: Math.random() });
          return lines.at(-1).receipt;
        },
      },
    });
    await once(createServer(handler).listen(new URL(url).port, '127.0.0.1'), 'listening');
  },

  close: () => channel.close(),
});
