import { expect } from 'chai';
import { counterAt, describeOnBoth, quietCluster } from '../../support/consensus.js';
import { exchange, liveOnSlowLink, setRoundTrip } from '../../support/networks.js';
import { byAge, inbox, join, simulated } from '../../support/sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });

describe('slow links', () => {
  // test/system has every stack at every round trip.
  it(
    'let a group form, grow, serve and fail over at a round trip of 2 s',
    once((sim) => liveOnSlowLink(sim, { stack: 'udp', size: 3, roundTripMs: 2000, jitter: 0.2 })),
  );

  for (const stack of ['tcp', 'udp'])
    it(
      `do not make a joiner on ${stack} found a group of its own while its handshake is under way`,
      once(async (sim) => {
        const properties = { secret: 'the secret of this cluster' };
        await sim.cluster(stack, ['A', 'B'], { properties });
        setRoundTrip(sim, 300, 0.1);
        const joiner = await join(sim, stack, 'C', {
          properties: { ...properties, hosts: '127.0.0.1:7800' },
        });
        expect(joiner.view.members).to.have.length(3);
      }),
    );

  it(
    'leave time for the handshake of TLS',
    once(async (sim) => {
      setRoundTrip(sim, 2000);
      const properties = { secret: 'the secret of this cluster' };
      await exchange(sim, await sim.cluster('tcp', ['A', 'B'], { properties }));
    }),
  );

  it(
    'get a lost message sent again once, and not at every tick of the round trip',
    once(async (sim) => {
      const [sender, receiver] = byAge(await sim.cluster('udp', ['A', 'B']));
      setRoundTrip(sim, 2000);
      await sim.sleep(5000);
      const texts = inbox(receiver);
      let copies = 0;
      sim.intercept((packet) => packet.count > 0 && ++copies === 1);
      await sender.send('lost once');
      await sim.sleep(10_000);
      expect([texts, copies]).to.eql([['lost once'], 2]);
    }),
  );
});

describeOnBoth('slow links', () => {
  it(
    'let the others replace a leader at a round trip of 2 s',
    once(async (sim) => {
      setRoundTrip(sim, 2000, 0.2);
      const [leader, follower] = await quietCluster(sim);
      sim.crash(leader);
      expect(await counterAt(follower).add(1)).to.equal(1);
    }),
  );

  it(
    'do not slow a failover once they are over, and nor does a stall',
    once(async (sim) => {
      const [leader, follower] = await quietCluster(sim);
      setRoundTrip(sim, 500);
      await sim.sleep(3000);
      setRoundTrip(sim, 1);
      await sim.sleep(5000);
      sim.stall(follower, 3000);
      await sim.sleep(3300);
      sim.crash(leader, { silently: true });
      expect(await counterAt(follower).add(1, { timeout: 1100 })).to.equal(1);
    }),
  );
});
