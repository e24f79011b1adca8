import { expect } from 'chai';
import { EventType, Op, Status } from '../../lib/zookeeper/protocol/codes.js';
import { seeds } from '../support/sim.js';
import { zkSandbox } from '../support/zk-servers.js';
import { digestOf, SUPER } from './differential/identities.js';
import { KNOWN_DIFFERENCES } from './differential/known-differences.js';
import { record } from './differential/recording.js';
import { replay } from './differential/replay.js';

const SEEDS = seeds(4);
const STEPS = 600;

const FLAGS = [
  '-Dzookeeper.extendedTypesEnabled=true',
  `-Dzookeeper.DigestAuthenticationProvider.superDigest=${digestOf(SUPER)}`,
  // A sweep would remove nodes at a moment of its own choosing.
  '-Dznode.container.checkIntervalMs=86400000',
];

const APACHE_FLAGS = [
  ...FLAGS,
  '-Dzookeeper.forceSync=no',
  '-Dzookeeper.authProvider.sasl=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
  '-Dzookeeper.authProvider.x509=org.apache.zookeeper.server.auth.X509AuthenticationProvider',
];

const DEPLOYMENTS = {
  'a standalone server': {},
  'a follower and an observer on ZAB': { participants: 2, observers: 1 },
  'the followers of an ensemble on RAFT': { participants: 3, config: ['quorate.consensus=raft'] },
};

describe('random requests, as Apache ZooKeeper answers them', function () {
  this.timeout(60_000 * Math.ceil(SEEDS.length / 4));
  const start = zkSandbox();
  const recordings = [];

  before(async () => {
    const apache = await start('apache', { flags: APACHE_FLAGS });
    for (const seed of SEEDS) recordings.push(await record([apache.servers[0].address], seed, STEPS));
    await apache.close();
  });

  it('reach every opcode, error, event and known difference', () => {
    const steps = recordings.flatMap(({ script }) => script);
    const arrivals = steps.flatMap(({ expected }) => expected.flat());
    const results = arrivals.flatMap(({ results = [] }) => results);
    const distinct = (items, key) => [...new Set(items.map((item) => item[key]))];

    const succeeded = [...arrivals.filter(({ status }) => status === Status.ok), ...results];
    const leftToFixedCases = ['reconfig', 'sasl'];
    expect([...distinct(succeeded, 'op'), ...leftToFixedCases]).to.include.members(Object.keys(Op));

    const errors = [
      'badArguments',
      'noNode',
      'noAuth',
      'badVersion',
      'noChildrenForEphemerals',
      'nodeExists',
      'notEmpty',
      'invalidAcl',
    ].map((name) => Status[name]);
    expect(distinct(arrivals, 'status')).to.include.members([...errors, Status.noWatcher]);
    expect(distinct(results, 'status')).to.include.members([...errors, Status.runtimeInconsistency]);

    const restoring = steps.filter(({ send }) => send?.[0].op.startsWith('setWatches'));
    const missed = restoring.flatMap(({ expected }) => expected.flat());
    for (const events of [arrivals, missed])
      expect(distinct(events, 'type')).to.include.members(Object.values(EventType));

    const allowedFor = Object.keys(KNOWN_DIFFERENCES).filter(
      (name) => KNOWN_DIFFERENCES[name].ask ?? KNOWN_DIFFERENCES[name].expect,
    );
    expect(recordings.flatMap(({ met }) => [...met])).to.include.members(allowedFor);
  });

  for (const [name, options] of Object.entries(DEPLOYMENTS)) {
    it(`get the same replies and events from ${name}`, async () => {
      const cluster = await start('quorate', { ...options, flags: FLAGS });
      const [leader, ...others] = await cluster.leaderFirst();
      const addresses = (others.length > 0 ? others : [leader]).map(({ address }) => address);
      for (const [place, { script }] of recordings.entries())
        await replay(addresses, script, `With QUORATE_SEEDS=${SEEDS[place]}`);
    });
  }
});
