import assert from 'node:assert/strict';

const START = Date.UTC(2030, 0, 1);
/** By then a member that has applied a write has noted its commit on disk. */
const NOTED_MS = 400;
const ENDINGS = ['TIMEOUT', 'CLOSED', 'OUTCOME_UNKNOWN', 'RIVAL_CLUSTER'];

export class Ledger {
  ids = [];

  apply(id, { position, time }) {
    this.ids.push(id);
    return { ...position, time };
  }

  query() {
    return this.ids;
  }

  snapshot() {
    return this.ids;
  }

  restore(ids) {
    this.ids = ids;
  }
}

/**
 * For disasters: an acknowledged write is lost only with its cluster, or where a member says so, or where no member
 * that is left could know. The log's time follows no single clock.
 */
export function survival(run) {
  const { sim, fleet, disasters } = run;
  const writes = [];
  let lastId = 0;

  async function write(channel, timeout) {
    const id = ++lastId;
    const { term, index, time } = await channel.machine('ledger').submit(id, { timeout });
    const { name } = channel;
    const entry = { id, term, index, time, name, at: sim.now, clusterId: channel.status().clusterId };
    if (fleet.isLive(channel)) disasters.served(name);
    if (entry.clusterId) writes.push(entry);
    void sim.sleep(NOTED_MS).then(() => (entry.isNoted = fleet.isLive(channel) && !sim.isStalled(name)));
  }

  const votersLogged = () => sim.logs.flatMap(({ fields }) => fields.voters ?? []);

  /** Whether a cluster has taken this write along from the one that acknowledged it. */
  function isInherited(entry, clusterId) {
    if (clusterId === entry.clusterId) return true;
    const backup = disasters.backups.find(({ id }) => id === clusterId);
    if (backup) return entry.at < backup.takenAt && isInherited(entry, backup.clusterId);
    const { parentId, forkAt } = votersLogged().find((voters) => voters.clusterId === clusterId) ?? {};
    return (
      Boolean(parentId) &&
      entry.index <= forkAt.index &&
      entry.term <= forkAt.term &&
      isInherited(entry, parentId)
    );
  }

  function mayBeLost({ name, at, isNoted }) {
    if (!disasters.mayHaveLostCommits) return false;
    const isKnown = isNoted && !disasters.harms.some((harm) => harm.name === name && harm.at >= at);
    return !isKnown;
  }

  run.machines.ledger = () => new Ledger();
  fleet.observers.push((channel) =>
    run.keepCalling(channel, () => write(channel, 1000).catch((error) => run.allow(error, ENDINGS))),
  );

  return async () => {
    const { channels } = fleet;
    await Promise.all(channels.map((channel) => write(channel, run.timeLeft)));
    const clusters = new Set(channels.map((channel) => channel.status().clusterId));
    assert.equal(clusters.size, 1, 'Two clusters serve.');
    for (const channel of channels) await channel.machine('ledger').query();
    const [ids, ...others] = await Promise.all(channels.map((channel) => channel.machine('ledger').query()));
    for (const other of others) assert.deepEqual(other, ids, 'Two replicas differ.');
    assert.equal(new Set(ids).size, ids.length, 'A command was applied twice.');

    const [clusterId] = clusters;
    const lost = writes.filter(
      (entry) => !ids.includes(entry.id) && isInherited(entry, clusterId) && !mayBeLost(entry),
    );
    assert.deepEqual(lost, [], 'Acknowledged writes were lost in silence.');
    // A lone voter that starts has only its own clock.
    if (disasters.hasHadLoneVoter) return;
    const early = writes.filter(({ time, at }) => time > START + at + 2000);
    assert.deepEqual(early, [], "The log's time ran ahead.");
  };
}
