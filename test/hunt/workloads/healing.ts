import assert from 'node:assert/strict';
import { Ledger } from './survival.js';

const ENDINGS = ['TIMEOUT', 'CLOSED', 'OUTCOME_UNKNOWN'];

/**
 * For churn: no write is lost while a member lives that knew of it. Any other is lost only in a recovery, of which all
 * are told, or with the last member. No two sides serve.
 */
export function healing(run) {
  const { sim, fleet } = run;
  const writes = [];
  const recoveries = new Map();
  let lastId = 0;

  const foundings = () =>
    sim.logs
      .filter(({ fields }) => fields.voters?.established === false)
      .map(({ time, fields }) => ({ time, ...fields.voters }));
  const rankOf = (clusterId) => foundings().findIndex((founding) => founding.clusterId === clusterId);

  async function write(channel, timeout) {
    const id = ++lastId;
    const latest = writes.at(-1);
    const { index } = await channel.machine('ledger').submit(id, { timeout });
    const { clusterId } = channel.status();
    if (!clusterId) return;
    const isLater =
      !latest ||
      (latest.clusterId === clusterId ? index > latest.index : rankOf(clusterId) > rankOf(latest.clusterId));
    assert.ok(isLater, `${channel.name} and ${latest?.channel.name} serve apart.`);
    writes.push({ id, index, clusterId, channel, at: sim.now });
  }

  run.machines.ledger = () => new Ledger();
  fleet.observers.push((channel) => {
    recoveries.set(channel, []);
    channel.on(
      'recovered',
      () => (run.paths.add('recovery by itself'), recoveries.get(channel).push(sim.now)),
    );
    run.keepCalling(channel, () => write(channel, 1000).catch((error) => run.allow(error, ENDINGS)));
  });

  return async () => {
    const { channels } = fleet;
    await Promise.all(channels.map((channel) => write(channel, run.timeLeft)));
    const [ids, ...others] = await Promise.all(channels.map((channel) => channel.machine('ledger').query()));
    for (const other of others) assert.deepEqual(other, ids, 'Two replicas differ.');
    assert.equal(new Set(ids).size, ids.length, 'A command was applied twice.');
    for (const { id, channel, clusterId, at } of writes.filter((entry) => !ids.includes(entry.id))) {
      const what = `Write ${id}, which ${channel.name} had acknowledged at ${at},`;
      assert.ok(!fleet.isLive(channel), `${what} is lost, although that member lives.`);
      assert.notEqual(clusterId, channels[0].status().clusterId, `${what} is lost with no recovery.`);
    }
    for (const channel of channels) {
      const own = writes.filter((entry) => entry.channel === channel);
      const lastBefore = own.findLast(({ clusterId }) => clusterId !== own.at(-1).clusterId);
      if (lastBefore)
        assert.ok(
          recoveries.get(channel).some((time) => time >= lastBefore.at),
          `${channel.name} was not told of a recovery.`,
        );
    }
  };
}
