import { expect } from 'chai';
import { GroupChecker } from '../../lib/simulation/index.js';
import { chaos } from '../support/chaos.js';
import { simulated } from '../support/sim.js';
import { stackWith, withLayer } from '../support/stacks.js';

async function groupUnderFaults(sim, ready) {
  const { random } = sim;
  const names = [...'ABCDEFG'].slice(0, random.integer(2, 7));
  const window = { window_size: random.pick([2000, 50_000, 2_000_000]) };
  const plain = stackWith(ready, {
    UDP: random.pick([{}, { mcast_addr: '239.1.1.1' }, { datagram_size: 1400 }]),
    NAKACK: window,
    UNICAST: window,
    SEQUENCER: window,
    FRAG: { frag_size: random.pick([500, 60_000]) },
  });
  const stack = random.chance(0.2)
    ? withLayer(plain, random.pick(['FD_ALL', 'FRAG']), { protocol: 'COMPRESS' })
    : plain;
  const checker = new GroupChecker();
  const busy = new Set();
  let talking = true;

  async function talk(channel) {
    while (talking && sim.channel(channel) === channel) {
      const to = random.chance(0.3) ? random.pick(channel.view.members) : undefined;
      const burst = Array.from({ length: random.pick([1, 1, 5]) }, () =>
        checker.send(channel, { to, bytes: random.pick([4, 100, 3000]) }),
      );
      for (const { reason } of await Promise.allSettled(burst)) {
        if (reason?.code === 'CLOSED') return;
        if (reason) expect(reason.code).to.equal('NOT_A_MEMBER');
      }
      await sim.sleep(random.fraction() * 300);
    }
  }

  const talkers = [];
  async function start(name) {
    const channel = await sim.open(stack, { name, properties: { bind_port: 7800 + names.indexOf(name) } });
    checker.watch(channel);
    await channel.connect();
    talkers.push(talk(channel));
  }

  const restarts = [];
  const restartAfter = (stop) => (name) => {
    if (busy.has(name)) return;
    busy.add(name);
    const pause = random.fraction() * random.pick([10, 3000]);
    const restart = Promise.resolve(stop(name))
      .then(() => sim.sleep(pause))
      .then(() => start(name));
    restarts.push(restart.then(() => busy.delete(name)));
  };

  await Promise.all(names.map(start));
  await chaos(sim, names, 20_000, [
    restartAfter((name) => sim.crash(name)),
    restartAfter((name) => sim.crash(name, { silently: true })),
    restartAfter((name) => sim.channel(name).close()),
  ]);
  await Promise.all(restarts);
  talking = false;
  await Promise.all(talkers);

  const channels = names.map((name) => sim.channel(name));
  await sim.until(() => checker.isSettled(channels));
  await sim.sleep(9000);
  await sim.until(() => checker.isSettled(channels));
  const { id } = channels[0].view;
  await Promise.all(channels.map((channel) => checker.send(channel)));
  await sim.sleep(15_000);
  expect(channels[0].view.id, 'the view, once the faults are over').to.equal(id);
  expect(checker.isSettled(channels)).to.be.true;
  checker.verify({ totalOrder: ready === 'sequencer' });

  await Promise.all(channels.map((channel) => channel.close()));
  expect(names.map((name) => sim.handles(name))).to.eql(names.map(() => 0));
}

describe('a group under random faults', () => {
  for (const stack of ['tcp', 'udp', 'sequencer']) {
    it(
      `keeps its guarantees on ${stack}, and ends in one view`,
      simulated((sim) => groupUnderFaults(sim, stack), { runs: 20 }),
    );
  }
});
