import { expect } from 'chai';
import { carries, counterAt, favour, quietCluster } from '../../support/consensus.js';
import { rejection, simulated, tracked } from '../../support/sim.js';

describe('RAFT replication', () => {
  it(
    'has a new leader answer no read before an entry of its own term has committed',
    simulated(async (sim) => {
      const [leader, next, last] = await quietCluster(sim);
      const index = leader.status().commitIndex;
      sim.intercept((packet) => packet.from === leader.name && packet.header('RAFT')?.commit > index);
      await counterAt(leader).set(1);
      await sim.sleep(5);
      favour(sim, next);
      const stop = sim.intercept((packet) => packet.to === last.name && carries(packet, 'append'));
      sim.crash(leader);
      const read = tracked(counterAt(next).get());
      await sim.sleep(1000);
      expect([next.status().role, read.settled]).to.eql(['leader', false]);
      stop();
      await sim.until(() => read.settled);
      expect(read.value).to.equal(1);
    }),
  );

  it(
    'confirms no read at a deposed leader with answers to an earlier round',
    simulated(async (sim) => {
      const [old, ...rest] = await quietCluster(sim);
      await counterAt(old).set(1);
      const held = [];
      const stop = sim.intercept((packet) => carries(packet, 'heartbeatResponse') && held.push(packet) > 0);
      const first = counterAt(old).get();
      await sim.sleep(5);
      stop();
      expect(await first).to.equal(1);

      sim.intercept((packet) => packet.from === old.name || packet.to === old.name);
      await counterAt(rest[0]).set(2);
      expect(old.status().role).to.equal('leader');
      const second = rejection(counterAt(old).get({ timeout: 5000 }));
      await sim.sleep(1);
      for (const packet of [...held, ...held]) packet.deliver();
      expect((await second).code).to.equal('TIMEOUT');
    }),
  );

  it(
    'acknowledges nothing from a slow disk while three leaders overwrite one index',
    simulated(async (sim) => {
      const [first, second, third, fourth, slow] = await quietCluster(sim, 'raft', [...'ABCDEFG']);
      const index = slow.status().commitIndex;
      const disk = sim.disk(slow);
      // Only the log is slow: with the vote held up too, the member would say nothing at all.
      const held = disk.holdSyncs(/log-/);
      const claims = [];
      sim.intercept(
        (packet) =>
          packet.from === slow.name &&
          carries(packet, 'appended', 'heartbeatResponse') &&
          void claims.push(packet.header('RAFT').match),
      );
      const hide = sim.intercept((packet) => carries(packet, 'append') && packet.to !== slow.name);
      void counterAt(first)
        .add(100)
        .catch(() => undefined);
      for (const [deposed, next] of [
        [first, second],
        [second, third],
      ]) {
        await sim.sleep(150);
        const stop = favour(sim, next);
        const mute = sim.intercept((packet) => packet.from === deposed.name && carries(packet, 'heartbeat'));
        await sim.until(() => slow.status().leader === next.name);
        stop();
        mute();
      }
      await sim.sleep(150);
      expect(Math.max(...claims)).to.equal(index);

      sim.crash(first);
      sim.crash(second);
      hide();
      held();
      expect(await counterAt(fourth).add(1)).to.be.oneOf([1, 101]);
      const value = await counterAt(slow).get();
      expect(await counterAt(await sim.restart(slow)).get()).to.equal(value);
    }),
  );
});
