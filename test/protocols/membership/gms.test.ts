import { expect } from 'chai';
import { GroupChecker } from '../../../lib/simulation/index.js';
import {
  byAge,
  inbox,
  join,
  memberOf,
  namesIn,
  oneView,
  recorded,
  rejection,
  simulated,
} from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

const names = (members) => members.map(({ name }) => name);
const isGms = (packet, type) => packet.header('GMS')?.type === type;

describe('GMS', () => {
  it(
    'reports who joined, who left and who stayed, oldest first',
    simulated(async (sim) => {
      const a = await sim.open('tcp', { name: 'A' });
      const views = recorded(a, 'view');
      await a.connect();
      const b = await join(sim, 'tcp', 'B');
      const c = await join(sim, 'tcp', 'C');
      expect(names(c.view.together)).to.eql(['C']);
      await b.close();
      await oneView(sim, [a, c], 10);
      expect(
        views.map((view) =>
          [view.members, view.joined, view.left, view.together].map((some) => names(some).join('')),
        ),
      ).to.eql([
        ['A', 'A', '', 'A'],
        ['AB', 'B', '', 'A'],
        ['ABC', 'C', '', 'AB'],
        ['AC', '', 'B', 'AC'],
      ]);
      expect(views.map(({ coordinator, merged }) => [coordinator.name, merged])).to.eql(
        Array(4).fill(['A', false]),
      );
    }),
  );

  it(
    'brings members that start at the same moment into one group with no merge',
    simulated(
      async (sim) => {
        const stack = stackWith('tcp', { MERGE: null });
        const channels = await Promise.all([...'ABCDEFGH'].map((name) => sim.open(stack, { name })));
        const views = channels.map((channel) => recorded(channel, 'view'));
        await Promise.all(
          channels.map((channel) => sim.sleep(sim.random.fraction() * 3).then(() => channel.connect())),
        );
        await oneView(sim, channels, 1000);
        expect(views.flat().filter(({ merged }) => merged)).to.eql([]);
      },
      { runs: 30 },
    ),
  );

  it(
    'hands over to the next oldest when the coordinator dies, again and again',
    simulated(async (sim) => {
      const channels = byAge(await sim.cluster('tcp', [...'ABCDE']));
      while (channels.length > 1) {
        sim.crash(channels.shift());
        await oneView(sim, channels, 300);
        expect(channels.at(-1).view.coordinator.name).to.equal(channels[0].name);
      }
    }),
  );

  for (const [rank, who] of [
    [1, 'its successor'],
    [2, 'another member'],
    [3, 'nobody'],
  ]) {
    it(
      `converges when a leaving coordinator's commit reaches ${who}`,
      simulated(async (sim) => {
        const channels = byAge(await sim.cluster('tcp'));
        const [leaver, ...others] = channels;
        sim.intercept(
          (packet) =>
            packet.from === leaver.name && isGms(packet, 'commit') && packet.to !== channels[rank]?.name,
        );
        await leaver.close();
        // Sent while one of the two may still be in the old view.
        const texts = inbox(others[0]);
        await others[1].send('after');
        await oneView(sim, others, 1500);
        await oneView(sim, [...others, await join(sim, 'tcp', 'D')], 100);
        expect(texts).to.eql(['after']);
      }),
    );
  }

  it(
    'delivers what a member sent just before it closed, ahead of the view without it',
    simulated(
      async (sim) => {
        const [a, b, c] = await sim.cluster('tcp');
        const events = [];
        b.on('message', ({ payload }) => events.push(payload.toString())).on('view', () =>
          events.push('view'),
        );
        sim.network.loss = 0.2;
        void a.send('to all');
        void a.send('to one', { to: memberOf(b) });
        await a.close();
        await oneView(sim, [b, c]);
        expect([events.slice(0, 2).sort(), events.slice(2)]).to.eql([['to all', 'to one'], ['view']]);
      },
      { runs: 20 },
    ),
  );

  it(
    "passes a dead member's last multicast on to those who missed it",
    simulated(async (sim) => {
      const [a, b, c] = await sim.cluster('tcp');
      const texts = inbox(c);
      sim.intercept((packet) => packet.from === 'A' && packet.to === 'C' && packet.count > 0);
      await a.send('last words');
      await sim.sleep(5);
      sim.crash(a);
      await oneView(sim, [b, c]);
      expect(texts).to.eql(['last words']);
    }),
  );

  for (const step of ['prepare', 'report', 'cut', 'progress', 'commit']) {
    for (const [rank, role] of [
      [0, 'its leader'],
      [2, 'a participant'],
    ]) {
      it(
        `keeps virtual synchrony when ${role} dies at "${step}" of a view change`,
        simulated(async (sim) => {
          const channels = byAge(await sim.cluster('tcp', [...'ABCDE']));
          const checker = new GroupChecker();
          for (const channel of channels) checker.watch(channel);
          const stop = sim.intercept((packet) => packet.count > 0 && sim.random.chance(0.6));
          for (let round = 0; round < 5; round++)
            await Promise.all([...channels.map((c) => checker.send(c)), sim.sleep(1)]);
          sim.crash(channels.pop());
          const [victim] = channels.splice(rank, 1);
          await new Promise((resolve) =>
            sim.intercept((packet) => isGms(packet, step) && (resolve(), sim.random.chance(0.3))),
          );
          sim.crash(victim);
          stop();
          await sim.until(() => checker.isSettled(channels), { timeout: 3000 });
          checker.verify();
          expect(checker.multicastsAt(channels[0])).to.be.at.least(15);
        }),
      );
    }
  }

  it(
    'lets several crashes, or several joins, share one view change',
    simulated(async (sim) => {
      const channels = byAge(await sim.cluster('tcp', [...'ABCDEF']));
      const views = recorded(channels[5], 'view');
      for (const victim of channels.splice(0, 3)) sim.crash(victim);
      await oneView(sim, channels);
      await oneView(sim, [
        ...channels,
        ...(await Promise.all([...'XYZ'].map((name) => join(sim, 'tcp', name)))),
      ]);
      expect(views.map(({ left, joined }) => [left.length, joined.length])).to.eql([
        [3, 0],
        [0, 3],
      ]);
    }),
  );

  it(
    'merges the sides of a healed partition, and tells each of the gap',
    simulated(async (sim) => {
      const channels = await sim.cluster('tcp', [...'ABCDE']);
      const gaps = channels.map((channel) => recorded(channel, 'gap'));
      sim.partition(channels.slice(0, 3), channels.slice(3));
      await Promise.all([oneView(sim, channels.slice(0, 3)), oneView(sim, channels.slice(3))]);
      sim.heal();
      await oneView(sim, channels, 5000);
      expect(gaps.map(({ length }) => length)).to.eql([1, 1, 1, 1, 1]);
      expect(names(channels[4].view.together).sort()).to.eql(['D', 'E']);
      expect(names(channels[4].view.members).slice(0, 3).sort()).to.eql(['A', 'B', 'C']);
    }),
  );

  it(
    'refuses a second member of the same name, and takes it once the first is dead',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        const views = recorded(a, 'view');
        const error = await rejection(join(sim, 'tcp', 'B', { host: 'twin' }));
        expect(error.code).to.equal('NAME_IN_USE');
        expect(error.message).to.include('127.0.0.1:7801');
        expect(views).to.eql([]);

        sim.crash(b, { silently: true });
        const twin = await join(sim, 'tcp', 'B', { host: 'twin' });
        await oneView(sim, [a, twin]);
        expect(namesIn(a)).to.eql(['A', 'B']);
      },
      { errors: /already named/ },
    ),
  );

  it(
    'takes a member back at once when it restarts at its old address',
    simulated(async (sim) => {
      const channels = byAge(await sim.cluster('tcp'));
      sim.crash(channels[0], { silently: true });
      const start = sim.now;
      channels[0] = await sim.restart(channels[0]);
      await oneView(sim, channels);
      expect(sim.now - start).to.be.below(1000);
    }),
  );

  it(
    'settles views that differ though all name one coordinator, while another member joins',
    simulated(
      async (sim) => {
        const [a, b, c] = byAge(await sim.cluster('udp'));
        // A stops hearing the others, and drops them. They hear its heartbeats, but nothing of its views.
        sim.cut(b, a);
        sim.cut(c, a);
        const stop = sim.intercept((packet) => packet.from === a.name && packet.header('GMS') !== undefined);
        await sim.until(() => a.view.members.length === 1);
        expect([b, c].map(({ view }) => names(view.members))).to.eql(Array(2).fill(names([a, b, c])));
        stop();
        sim.heal();
        await sim.sleep(sim.random.fraction() * 500);
        const all = [a, b, c, await join(sim, 'udp', 'D')];
        await oneView(sim, all, 8000);
        const views = all.map((channel) => recorded(channel, 'view'));
        await sim.sleep(30_000);
        expect(views.flat()).to.eql([]);
      },
      { runs: 10 },
    ),
  );

  it(
    'settles overlapping views that one-way faults have made, while another member joins',
    simulated(
      async (sim) => {
        const [a, b, c] = byAge(await sim.cluster('udp'));
        // B and C stop hearing A, and each other. A hears both, so its view stays as it was for a while.
        sim.cut(a, b);
        sim.cut(a, c);
        sim.partition([b], [c]);
        await sim.until(() => b.view.members.length < 3 && c.view.members.length < 3);
        expect(new Set([a, b, c].map(({ view }) => view.id)).size).to.equal(3);
        sim.heal();
        await sim.sleep(sim.random.fraction() * 500);
        const all = [a, b, c, await join(sim, 'udp', 'D')];
        await oneView(sim, all, 8000);
        const views = all.map((channel) => recorded(channel, 'view'));
        await sim.sleep(30_000);
        expect(views.flat()).to.eql([]);
      },
      { runs: 10 },
    ),
  );

  it(
    'makes no further view changes while one member can send but not receive',
    simulated(async (sim) => {
      const [a, b, deaf] = byAge(await sim.cluster('udp'));
      for (const other of [a, b]) sim.cut(other, deaf);
      await Promise.all([oneView(sim, [a, b]), oneView(sim, [deaf])]);
      const views = recorded(a, 'view');
      await sim.sleep(30_000);
      expect(views).to.eql([]);
    }),
  );

  for (const delayMs of [1100, 2600]) {
    it(
      `does not pause for a joiner that is ${delayMs} ms away, and merges once the link is faster`,
      simulated(async (sim) => {
        const [a, b] = byAge(await sim.cluster('tcp', ['A', 'B']));
        const [views, atA] = [recorded(b, 'view'), inbox(a)];
        let isSlow = true;
        sim.intercept((packet) => {
          if (!isSlow || ![packet.from, packet.to].includes('C') || !packet.header('GMS')) return false;
          void sim.sleep(delayMs).then(packet.deliver);
          return true;
        });
        const joining = join(sim, 'tcp', 'C');
        for (let sent = 1; sent <= 60; sent++) {
          await Promise.all([b.send('on time'), sim.sleep(500)]);
          expect(atA).to.have.length(sent);
        }
        const c = await joining;
        expect([views, namesIn(c)]).to.eql([[], ['C']]);
        isSlow = false;
        await oneView(sim, [a, b, c], 15_000);
      }),
    );
  }

  it(
    "keeps a member whose own detectors have not yet noticed the coordinator's death",
    simulated(async (sim) => {
      const [a, b, c] = byAge(await sim.cluster('tcp'));
      sim.cut(a, c);
      sim.crash(a);
      await oneView(sim, [b, c], 400);
    }),
  );
});
