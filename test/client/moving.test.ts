import { expect } from 'chai';
import { clientOf, hold } from '../support/clients.js';
import { counterAt, quietCluster } from '../support/consensus.js';
import { start } from '../support/elastic.js';
import { setRoundTrip } from '../support/networks.js';
import { recorded, simulated } from '../support/sim.js';

const once = (scenario, options) => simulated(scenario, { runs: 1, ...options });

describe('A client whose member fails', () => {
  for (const [what, place, harm] of [
    ['a follower that cannot send', 1, (sim, [a, b, c]) => (sim.cut(b, a), sim.cut(b, c))],
    ['a follower that is cut off', 1, (sim, [a, b, c]) => sim.partition([b], [a, c])],
    ['a leader that is cut off', 0, (sim, [a, b, c]) => sim.partition([a], [b, c])],
  ])
    it(
      `finds the majority, although it was given only ${what}`,
      simulated(async (sim) => {
        const channels = await quietCluster(sim);
        const client = await clientOf(sim, [channels[place]]);
        await sim.sleep(600);
        harm(sim, channels);
        await sim.sleep(8000);
        expect(await counterAt(client).add(1)).to.equal(1);
      }),
    );

  it(
    'keeps its lock while one member after another freezes',
    once(async (sim) => {
      const client = await clientOf(sim, await quietCluster(sim));
      const held = hold(client);
      await sim.until(() => held.grant);
      for (let round = 1; round <= 4; round++) {
        sim.stall(sim.channel(client.status().member), 12_000);
        await sim.sleep(20_000);
        expect(held.grant.signal.aborted, `freeze ${round}`).to.be.false;
      }
    }),
  );

  it(
    'moves on in time for a short sessionTimeout',
    simulated(async (sim) => {
      const [, follower] = await quietCluster(sim);
      const held = hold(await clientOf(sim, [follower], { sessionTimeout: 3000 }));
      await sim.until(() => held.grant);
      sim.stall(follower, 12_000);
      await sim.sleep(10_000);
      expect(held.grant.signal.aborted).to.be.false;
    }),
  );

  it(
    'does not close a member that stops for a rival cluster, by reading there',
    once(
      async (sim) => {
        const found = (host, names) => {
          sim.dns.set(
            host,
            [...names].map((name) => sim.ipOf(name)),
          );
          const network = { bind_addr: 'site_local', allow_insecure: true, hosts: `${host}:7800` };
          return start(sim, names, { ...network, min_members: 1, on_quorum_loss: 'wait' });
        };
        await counterAt((await found('old', 'ABC'))[0]).set(1);
        const younger = await found('new', 'DEF');
        const errors = younger.map((member) => recorded(member, 'error'));
        const clients = [];
        for (const member of younger)
          clients.push(await clientOf(sim, [member], { name: `X${member.name}` }));
        setRoundTrip(sim, 20);
        sim.dns.set(
          'new',
          [...'ABCDEF'].map((name) => sim.ipOf(name)),
        );
        for (let step = 0; step < 600; step++) {
          for (const client of clients) void Promise.allSettled([counterAt(client).get()]);
          await sim.sleep(5);
          for (const member of younger) void Promise.allSettled([counterAt(member).add(1)]);
          await sim.sleep(5);
        }
        expect(errors.flat()).to.eql([]);
        for (const member of younger) expect(await member.backup({ local: true }).toArray()).not.to.be.empty;
      },
      { errors: /Two clusters/ },
    ),
  );
});
