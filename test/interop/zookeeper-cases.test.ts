import { expect } from 'chai';
import { zkSandbox } from '../support/zk-servers.js';
import { HANDSHAKES, ODD_REQUESTS, REFUSED_RECONFIGS } from './differential/fixed-cases.js';
import { digestOf, SUPER } from './differential/identities.js';
import { KNOWN_DIFFERENCES } from './differential/known-differences.js';
import { LEADER_WORDS, UNLISTED_WORDS, WORDS } from './differential/word-cases.js';

const FLAGS = [
  `-Dzookeeper.DigestAuthenticationProvider.superDigest=${digestOf(SUPER)}`,
  '-Dznode.container.checkIntervalMs=100',
];

const OURS_ALONE = Object.assign({}, ...Object.values(KNOWN_DIFFERENCES).map(({ cases }) => cases));

const SETUPS = {
  'a standalone server': {
    cases: { ...WORDS, ...HANDSHAKES, ...ODD_REQUESTS },
    config: ['minSessionTimeout=2000'],
  },
  'a server with the default whitelist': { cases: UNLISTED_WORDS, config: ['4lw.commands.whitelist=srvr'] },
  'the leader of an ensemble': {
    cases: { ...LEADER_WORDS, ...REFUSED_RECONFIGS },
    participants: 3,
    config: ['reconfigEnabled=true'],
  },
};

describe('fixed cases, as Apache ZooKeeper answers them', () => {
  it('include each that a known difference names', () => {
    const names = Object.values(SETUPS).flatMap(({ cases }) => Object.keys(cases));
    expect(names).to.include.members(Object.keys(OURS_ALONE));
  });

  for (const [setup, { cases, ...options }] of Object.entries(SETUPS)) {
    describe(`on ${setup}`, () => {
      const start = zkSandbox(after);
      let servers;

      before(async () => {
        const leaderOf = async (kind) =>
          (await (await start(kind, { ...options, flags: FLAGS })).leaderFirst())[0];
        servers = await Promise.all(['apache', 'quorate'].map(leaderOf));
      });

      for (const [name, run] of Object.entries(cases)) {
        it(name, async () => {
          const [apache, ours] = await Promise.all(servers.map((server) => run(server)));
          if (name in OURS_ALONE) expect(apache, 'Apache').not.to.eql(OURS_ALONE[name]);
          expect(ours).to.eql(OURS_ALONE[name] ?? apache);
        });
      }
    });
  }
});
