import { expect } from 'chai';
import { Replicator } from '../../../lib/consensus/leader/replicator.js';
import { SNAPSHOT_STALL_MS } from '../../../lib/consensus/log/snapshot-transfer.js';
import { countVotes, quorumVotersOf, VACANT } from '../../../lib/consensus/voters/configuration.js';

/** Each voter's disk is its name in lower case. */
const configurationOf = (names, changes = {}) => ({
  voters: [...names].map((name) => ({ name, disk: name.toLowerCase() })),
  established: true,
  isChanging: false,
  ...changes,
});

describe('counting votes', () => {
  const count = (configuration, votes) =>
    countVotes(configuration, configuration, ({ name }) => votes[name] ?? 'missing');
  const three = configurationOf('ABC');

  it('takes a majority', () => {
    expect(count(three, { A: 'granted' })).to.equal('too few');
    expect(count(three, { A: 'granted', B: 'granted' })).to.equal('majority');
  });

  it('counts a log that may be short only if every voter has voted', () => {
    expect(count(three, { A: 'granted', B: 'doubtful' })).to.equal('too few');
    expect(count(three, { A: 'granted', B: 'doubtful', C: 'doubtful' })).to.equal('unanimous');
  });

  it('counts vacant seats towards the size of a majority', () => {
    const voters = three.voters.map(({ name, disk }) => ({ name, disk: name === 'A' ? disk : VACANT }));
    expect(count({ ...three, voters }, { A: 'granted' })).to.equal('too few');
  });
});

describe('the voters of a quorum', () => {
  const isDead = (disk) => 'cd'.includes(disk);
  const disksOf = (configuration, outgoing = undefined) =>
    quorumVotersOf(configuration, outgoing, isDead).voters.map(({ disk }) => disk);

  it('are such that it takes all of the living, once exactly half are dead', () => {
    expect(disksOf(configurationOf('ABCD'))).to.eql(['a', 'b', VACANT]);
    expect(disksOf(configurationOf('ABCE'))).to.eql([...'abce']);
  });

  it('stay as they are if the dead may have changed them', () => {
    expect(disksOf(configurationOf('ABCD', { isChanging: true }))).to.eql([...'abcd']);
    expect(disksOf(configurationOf('ABCD'), configurationOf('ACD'))).to.eql([...'abcd']);
  });
});

describe('a snapshot on its way to a follower', () => {
  const HEARTBEAT_MS = 100;

  /** Its snapshot's first piece is never read. */
  class Stalling extends Replicator {
    mayHaveGap = false;
    restarts = 0;

    constructor() {
      const reader = { nextChunks() {}, close() {} };
      const log = { last: { index: 9 }, snapshots: { read: () => reader } };
      const timeouts = { heartbeatMs: HEARTBEAT_MS, quorumTicks: 6 };
      super('B', { whenDone() {} }, timeouts, { voterNames: ['B'] }, log, { committed: 9 });
      this.sendSnapshot(() => {});
    }

    pump() {}

    restart() {
      this.restarts++;
      this.progress.restartAfter(9);
    }

    wait(durationMs) {
      for (let tick = 0; tick < durationMs / HEARTBEAT_MS; tick++) this.tick();
    }
  }

  it('begins again once it has stalled', () => {
    const replicator = new Stalling();
    replicator.wait(SNAPSHOT_STALL_MS);
    expect(replicator.restarts).to.equal(0);
    replicator.wait(2 * HEARTBEAT_MS);
    expect(replicator.restarts).to.equal(1);
  });

  it('goes on for as long as pieces are stored', () => {
    const replicator = new Stalling();
    for (let number = 0; number < 3; number++) {
      replicator.wait(SNAPSHOT_STALL_MS);
      replicator.progress.onSnapshotStored(replicator.progress.attempt, number);
    }
    expect(replicator.restarts).to.equal(0);
  });
});
