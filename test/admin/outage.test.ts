import { expect } from 'chai';
import { outageOf } from '../../lib/admin/client/outage.js';
import { overviewOf } from '../../lib/admin/client/overview.js';
import { survey } from '../../lib/admin/client/survey.js';
import { inspector } from '../../lib/admin/member/inspector.js';
import { formatAddress } from '../../lib/core/address.js';
import { increment, quietCluster } from '../support/consensus.js';
import { copyOf, rollBack } from '../support/disks.js';
import { memberOf, rejection, simulated } from '../support/sim.js';

const addressOf = (channel) => formatAddress(memberOf(channel).address);
const commandsOf = ({ steps }) => steps.flatMap(({ command }) => command ?? []);
const adviceOf = ({ steps }) => steps.map(({ text }) => text).join(' ');

/** What `quorate status` finds, on a host that reaches all members but those in `cutOff`. */
async function look(sim, channel, cutOff = []) {
  const env = await sim.start('tool', (given) => ({ ...given, close() {} }));
  sim.partition(['tool'], cutOff);
  return overviewOf(await survey({ env, credentials: [], timeoutMs: 1500 }, [memberOf(channel).address]));
}

describe('an overview of a cluster that takes no writes', () => {
  for (const stack of ['raft', 'zab']) {
    it(
      `on ${stack}, tells one dead voter from a lost quorum, and keeps their addresses`,
      simulated(async (sim) => {
        const [a, b, c] = await sim.cluster(stack);
        const addresses = [a, b, c].map(addressOf);
        sim.crash(c);
        await sim.sleep(20_000);
        expect(await look(sim, a)).to.include({ healthy: false, outage: undefined });
        sim.crash(b);
        await sim.sleep(20_000);
        expect(a.view.members).to.have.length(1);
        const { outage, members, leader } = await look(sim, a);
        expect(members.map(({ address }) => address)).to.eql(addresses);
        expect([outage.headline, leader]).to.eql(['Writes have stopped', undefined]);
        expect(outage.steps[0].text).to.include('Start whichever is down (B, C)');
        expect(commandsOf(outage)).to.eql([`quorate members force --address ${addresses[0]}`]);
      }),
    );

    it(
      `on ${stack}, does not speak for the other side of a partition, nor force while a majority answers`,
      simulated(async (sim) => {
        const [a, b, c] = await sim.cluster(stack);
        sim.isolate(a);
        await sim.sleep(20_000);
        const { outage } = await look(sim, a, [b, c]);
        expect(outage.headline).to.equal('Writes have stopped here');
        expect(commandsOf(outage)[0]).to.equal(`quorate status ${addressOf(b)} ${addressOf(c)}`);
        sim.heal();
        sim.partition([a], [b], [c]);
        await sim.sleep(20_000);
        const { outage: leaderless } = await look(sim, a);
        expect([leaderless.headline, commandsOf(leaderless)]).to.eql(['No leader', []]);
      }),
    );

    it(
      `on ${stack}, does not count a voter whose log has lost its end, as force does not`,
      simulated(async (sim) => {
        const [leader, damaged, dead] = await quietCluster(sim, stack);
        const older = copyOf(sim, damaged.name);
        await increment(leader, 10);
        await sim.sleep(2000);
        for (const channel of [damaged, dead]) sim.crash(channel);
        await sim.until(() => !leader.status().leader);
        await rollBack(sim, damaged.name, older);
        await (await sim.open(stack, { name: damaged.name })).connect();
        await sim.sleep(5000);
        const { outage } = await look(sim, leader);
        expect(outage.summary).to.include('the quorum is lost').and.include('1 can vote here');
        expect(commandsOf(outage)).to.include(`quorate members force --address ${addressOf(leader)}`);
        expect((await rejection(leader.forceQuorum())).code).to.equal('MAY_LOSE_DATA');
      }),
    );
  }

  it(
    'has a survivor that restarted name the addresses at which it looks for the others',
    simulated(async (sim) => {
      const hosts = [...'ABC'].map((name) => `${sim.ipOf(name)}:7800`);
      const [a, ...rest] = await sim.cluster('raft', undefined, {
        properties: { hosts, bind_addr: 'SITE_LOCAL', allow_insecure: true },
      });
      for (const channel of rest) sim.crash(channel);
      const survivor = await sim.restart(a);
      await sim.sleep(5000);
      const [check] = commandsOf((await look(sim, survivor)).outage);
      expect(check.split(' ')).to.have.members(['quorate', 'status', ...hosts.slice(1)]);
    }),
  );

  it(
    'does not take its own blocked event loop for the silence of the others',
    simulated(async (sim) => {
      const [a] = await sim.cluster('tcp');
      sim.network.delayMs = [5, 6];
      const overview = look(sim, a);
      await sim.sleep(1);
      sim.stall('tool', 5000);
      expect((await overview).problems).to.eql([]);
    }),
  );

  for (const [policy, advice, forces] of [
    ['recover', 'goes on by itself', true],
    ['wait', 'brings no vote back', true],
    ['reset', 'drop the state', false],
  ]) {
    it(
      `on elastic with ${policy}, says what the group will do`,
      simulated(async (sim) => {
        const [a, ...rest] = await sim.cluster('elastic', undefined, {
          properties: { on_quorum_loss: policy },
        });
        for (const channel of rest) sim.stall(channel, 60_000);
        await sim.until(() => !a.status().ready);
        const { outage } = await look(sim, a);
        expect(adviceOf(outage)).to.include(advice).and.not.include('data directory');
        expect(commandsOf(outage).join().includes('force')).to.equal(forces);
        for (const channel of rest) sim.crash(channel);
      }),
    );
  }

  it(
    'names the frozen holder of a shared directory, and advises no force',
    simulated(async (sim) => {
      const [holder, other] = await quietCluster(sim, 'elastic', undefined, {
        properties: { data_dir: '/data' },
      });
      sim.stall(holder, 60_000);
      await sim.sleep(10_000);
      const { outage } = await look(sim, other);
      expect(outage.summary).to.include(`The last leader was ${holder.name}`);
      expect([adviceOf(outage).includes('kill it'), commandsOf(outage)]).to.eql([true, []]);
      sim.crash(holder);
    }),
  );

  it(
    'advises no force before a founding, and sees no outage on a stack with no consensus',
    simulated(async (sim) => {
      const founder = await sim.open('raft', { name: 'A' });
      await founder.connect();
      const { outage } = await look(sim, founder);
      expect([outage.headline, commandsOf(outage)]).to.eql(['No leader', []]);
      const unconnected = await sim.open('tcp', { name: 'B' });
      expect(outageOf([unconnected[inspector].report()], [])).to.equal(undefined);
    }),
  );

  it("takes another host's refusal for no proof, and quotes an address for the shell", () => {
    const self = { address: { host: '::1', port: 1 } };
    const report = { name: 'A', self, commitIndex: 1, clusterId: 'x', voters: [...'ABC'], storage: 'disk' };
    const outage = outageOf(
      [{ ...report, security: 'tls' }],
      [
        { name: 'B', address: '10.0.0.2:1', hasRefused: true },
        { name: 'C', address: "$(id)':1", hasRefused: false },
      ],
    );
    const tls = '--tls-cert FILE --tls-key FILE --tls-ca FILE';
    expect(commandsOf(outage)).to.eql([
      String.raw`quorate status 10.0.0.2:1 '$(id)'\'':1' ${tls}`,
      `quorate members force --address '[::1]:1' ${tls}`,
    ]);
    const [unknown] = outageOf([{ ...report, hints: [] }], [{ name: 'B' }, { name: 'C' }]).steps;
    expect([unknown.command, unknown.text.includes('fill one in')]).to.eql([
      'quorate status HOST:PORT',
      true,
    ]);
  });
});
