import { expect } from 'chai';
import {
  counterAt,
  describeOnBoth,
  favour,
  increment,
  protocol,
  quietCluster,
  snapshotting,
} from '../../support/consensus.js';
import { join, recorded, rejection, simulated } from '../../support/sim.js';
import { stackWith } from '../../support/stacks.js';

describeOnBoth('idempotency keys', () => {
  it(
    'make a retry take effect once: from another member, after an unknown outcome, and after a snapshot',
    simulated(async (sim) => {
      const [leader, first, second] = await quietCluster(sim, snapshotting());
      const once = { idempotencyKey: 'order-1' };
      const stop = sim.intercept((packet) => packet.to === first.name);
      expect((await rejection(counterAt(first).add(100, { ...once, timeout: 50 }))).code).to.equal(
        'OUTCOME_UNKNOWN',
      );
      stop();
      await increment(leader, 100);
      const restarted = await sim.restart(second);
      expect(
        await Promise.all([first, restarted].map((channel) => counterAt(channel).add(100, once))),
      ).to.eql([100, 100]);
      expect((await rejection(counterAt(leader).add(5, once))).code).to.equal('KEY_REUSED');
      expect((await rejection(counterAt(leader).add(5, { idempotencyKey: undefined }))).code).to.equal(
        'BAD_ARGUMENT',
      );
      expect(await counterAt(leader).get()).to.equal(200);
    }),
  );

  it(
    'are kept for the stated time, and then forgotten',
    simulated(
      async (sim) => {
        const [only] = await sim.cluster(stackWith('local', { REPLICA: { idempotency_retention: '1m' } }), [
          'A',
        ]);
        const add = () => counterAt(only).add(1, { idempotencyKey: 'k' });
        expect([await add(), await sim.sleep(59_990).then(add), await sim.sleep(20).then(add)]).to.eql([
          1, 1, 2,
        ]);
      },
      { runs: 1 },
    ),
  );
});

describeOnBoth('machine versions', () => {
  /** Version 1 keeps a number, and version 2 an object. */
  const tally = (version) => () => ({
    version,
    state: 0,
    apply(_, context) {
      return context.version === 1 ? ++this.state : { count: ++this.state.count };
    },
    query: (_, context) => context.version,
    upgrade() {
      this.state = { count: this.state };
    },
    snapshot() {
      return this.state;
    },
    restore(state, context) {
      expect(typeof state).to.equal(context.version === 1 ? 'number' : 'object');
      this.state = state;
    },
  });
  async function deploy(sim, name, version) {
    const channel = await join(sim, snapshotting(), name, { machines: { tally: tally(version) } });
    await channel.ready();
    return channel;
  }
  const bump = (channel) => channel.machine('tally').submit();

  it(
    'rise once every member supports it, even one that is down, and then keep older code out',
    simulated(
      async (sim) => {
        const [, , c] = await sim.cluster(snapshotting(), undefined, { machines: { tally: tally(1) } });
        await bump(c);
        await c.close();
        const [a, b] = [await deploy(sim, 'A', 2), await deploy(sim, 'B', 2)];
        await sim.sleep(15_000);
        await increment(a, 100);
        expect([await bump(await deploy(sim, 'A', 2)), await b.machine('tally').query()]).to.eql([2, 1]);

        await deploy(sim, 'C', 2);
        expect([await bump(b), await b.machine('tally').query()]).to.eql([{ count: 3 }, 2]);
        for (const writes of [0, 100]) {
          await increment(b, writes);
          const error = await rejection(deploy(sim, 'C', 1));
          expect((error.cause ?? error).code).to.equal('MACHINE_TOO_OLD');
        }
        expect(await bump(await deploy(sim, 'C', 2))).to.eql({ count: 4 });
      },
      { errors: /Run newer code/ },
    ),
  );

  it(
    'rise under load in a rolling upgrade, in which no call fails and none sees the new version early',
    simulated(async (sim) => {
      const names = [...'ABC'];
      await sim.cluster(snapshotting(), names, { machines: { tally: tally(1) } });
      const results = [];
      for (const [place, name] of names.entries()) {
        const state = { isRolling: true };
        const load = (async () => {
          while (state.isRolling) results.push(await bump(sim.channel(names[(place + 1) % 3])));
        })();
        await sim.channel(name).close();
        await sim.sleep(100);
        expect(results.filter((result) => typeof result !== 'number')).to.eql([]);
        await deploy(sim, name, 2);
        state.isRolling = false;
        await load;
      }
      results.push(await bump(sim.channel('A')));
      expect(results.map((result) => result.count ?? result)).to.eql(results.map((_, place) => place + 1));
      expect(results.at(-1)).to.eql({ count: results.length });
    }),
  );

  const heldBack = () => ({ ...tally(2)(), holdVersion: 1 });
  async function roll(sim, machine) {
    for (const name of 'ABC') {
      await sim.channel(name).close();
      await (await join(sim, snapshotting(), name, { machines: { tally: machine } })).ready();
    }
    return sim.channel('A');
  }

  it(
    'can be held back, so that a deploy is rolled back, and rise when the hold is lifted everywhere',
    simulated(
      async (sim) => {
        const [first] = await sim.cluster(snapshotting(), undefined, { machines: { tally: tally(1) } });
        await bump(first);
        const a = await roll(sim, heldBack);
        expect(await bump(a)).to.equal(2);
        // The old code gets snapshots that the new code has written, and then some log.
        await increment(a, 100);
        expect(await bump(await sim.restart(a))).to.equal(3);
        expect(await bump(await roll(sim, tally(1)))).to.equal(4);

        await roll(sim, heldBack);
        await deploy(sim, 'A', 2);
        expect(await bump(await deploy(sim, 'B', 2))).to.equal(5);
        expect(await bump(await deploy(sim, 'C', 2))).to.eql({ count: 6 });

        // Code that holds a version back still supports it, from the log and from a snapshot.
        expect(await bump(await roll(sim, heldBack))).to.eql({ count: 7 });
        await increment(sim.channel('A'), 100);
        expect(await bump(await roll(sim, heldBack))).to.eql({ count: 8 });
        const error = await rejection(deploy(sim, 'C', 1));
        expect((error.cause ?? error).code).to.equal('MACHINE_TOO_OLD');
      },
      { runs: 1, errors: /Run newer code/ },
    ),
  );

  it(
    'start where they are held, and can be rolled back after all members have crashed under load',
    simulated(
      async (sim) => {
        const [a] = await sim.cluster(snapshotting(), undefined, { machines: { tally: heldBack } });
        for (let count = 1; count <= 5; count++) expect(await bump(a)).to.equal(count);
        for (const name of 'ABC') sim.crash(name);
        const old = () => ({ ...tally(1)() });
        const [again] = await Promise.all(
          [...'ABC'].map((name) => join(sim, snapshotting(), name, { machines: { tally: old } })),
        );
        expect(await bump(again)).to.equal(6);
      },
      { runs: 2 },
    ),
  );
});

describeOnBoth('a replica whose outcomes differ', () => {
  for (const [rank, role] of ['the leader', 'a follower'].entries()) {
    it(
      `stops and says why, while the others go on, when it is ${role}`,
      simulated(
        async (sim) => {
          sim.expectFaulty('sum');
          let odd;
          const machinesOf = (name) => ({
            sum: () => ({
              total: 0,
              apply(amount) {
                this.total += amount;
                if (name === odd) throw new Error('out of memory');
                return this.total;
              },
              snapshot: () => 0,
              restore() {},
            }),
          });
          const started = await Promise.all(
            [...'ABC'].map((name) => join(sim, protocol.stack, name, { machines: machinesOf(name) })),
          );
          await Promise.all(started.map((channel) => channel.ready()));
          const channels = started.toSorted(
            (x, y) => (y.status().role === 'leader') - (x.status().role === 'leader'),
          );
          const errors = channels.map((channel) => recorded(channel, 'error'));
          odd = channels[rank].name;
          expect(await channels[2].machine('sum').submit(5)).to.equal(5);
          await sim.sleep(600);
          odd = undefined;
          expect(errors.map((some) => some.map(({ code }) => code).join())).to.eql(
            ['', '', ''].with(rank, 'DIVERGED'),
          );
          expect((await rejection(counterAt(channels[rank]).get({ local: true }))).code).to.equal('CLOSED');
          expect(await channels[2].machine('sum').submit(5)).to.equal(10);
        },
        { errors: /other results/ },
      ),
    );
  }
});

describeOnBoth('the first command to a machine', () => {
  it(
    'waits until a majority has said which version it has',
    simulated(async (sim) => {
      const machine = (version) => () => ({
        version,
        apply: (_, context) => context.version,
        snapshot: () => 0,
        restore() {},
      });
      let isLate = true;
      sim.intercept((packet) => isLate && packet.header('REPLICA')?.type === 'forward');
      void sim.sleep(300).then(() => (isLate = false));
      // Whoever leads, its own registration is the first.
      const newest = protocol.stack === 'zab' ? 'C' : 'A';
      if (protocol.stack === 'raft') favour(sim, { name: newest });
      const channels = await Promise.all(
        [...'ABC'].map((name) =>
          join(sim, protocol.stack, name, { machines: { m: machine(name === newest ? 2 : 1) } }),
        ),
      );
      expect(
        await channels
          .find(({ name }) => name === newest)
          .machine('m')
          .submit(1),
      ).to.equal(1);
    }),
  );
});
