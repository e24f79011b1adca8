import { expect } from 'chai';
import { machineClient } from '../../lib/channel/machine-client.js';
import { Channel } from '../../lib/index.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { CLUSTER, serverSetup } from '../../lib/zookeeper/server/member.js';
import { callTo } from '../../lib/zookeeper/server/request.js';
import { Command, LOCAL, Version, writeHead, ZOOKEEPER_MACHINE } from '../../lib/zookeeper/state/commands.js';
import { ZooKeeperMachine } from '../../lib/zookeeper/state/machine.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import { create, ensemble, exists, serverLines, settled, zkServer } from '../support/zk-sim.js';

const once = (scenario, errors) => simulated(scenario, { runs: 1, errors });
const replicationOf = (channel) => channel[machineClient]('The test').parts.replication;
const versionAt = (channel) => replicationOf(channel).version(ZOOKEEPER_MACHINE);
const treeAt = (channel) => [...replicationOf(channel).local(ZOOKEEPER_MACHINE).tree.nodes.keys()];

class OlderMachine extends ZooKeeperMachine {
  version = Version.first;

  apply(command, context) {
    const isKnown = command.readInt32BE() !== Command.fenced;
    return super.apply(isKnown ? command : new JuteWriter().int(-1).take(), context);
  }
}

class NewerMachine extends ZooKeeperMachine {
  version = Version.fences + 1;
}

/** Runs a member with another machine in the place of a server. It takes no clients. */
async function startWith(sim, server, Machine) {
  const { settings } = loadSettings(server.config);
  const machines = new Map([[ZOOKEEPER_MACHINE, () => new Machine()]]);
  const channel = await sim.start(
    server.name,
    (env) => new Channel({ ...serverSetup(settings, { env }), machines }),
  );
  channel.connect(CLUSTER).catch(() => undefined);
  return channel;
}

const failureOf = (emitter) => new Promise((resolve) => emitter.on('error', resolve));

describeOnBoth('The version of the ZooKeeper machine', () => {
  it(
    'stays that of the oldest server, which gets every write, and rises when that is upgraded',
    once(async (sim) => {
      const [first, second, third] = [1, 2, 3].map((id) =>
        zkServer(sim, id, { ...serverLines(3), snapCount: 4 }),
      );
      const older = await startWith(sim, first, OlderMachine);
      await Promise.all([second.start(), third.start()]);
      await older.ready();
      await older.transferLeadership(third.name);
      await settled(sim, [second, third]);
      const client = await second.connect({ pings: true });
      for (const name of 'abcdef') await client.ok(create(`/${name}`));
      await sim.sleep(500);
      expect(versionAt(second.process.channel)).to.equal(Version.first);
      expect(treeAt(older)).to.eql(treeAt(second.process.channel)).and.include('/f');

      await older.close();
      await settled(sim, [await first.start(), second, third]);
      expect(versionAt(first.process.channel)).to.equal(Version.fences);
      await client.ok(create('/g'));
      for (const path of ['/a', '/g']) expect((await first.read(exists(path))).stat).to.be.an('object');

      await first.process.close();
      const failure = await failureOf(await startWith(sim, first, OlderMachine));
      expect(failure.code).to.equal('MACHINE_TOO_OLD');
    }, /is at version 2 in the cluster/),
  );

  it(
    'does not rise for one newer server',
    once(async (sim) => {
      const [leader, , upgraded] = await ensemble(sim);
      await upgraded.process.close();
      const newer = await startWith(sim, upgraded, NewerMachine);
      await newer.ready();
      await (await leader.connect()).ok(create('/x'));
      await sim.until(() => treeAt(newer).includes('/x'));
      expect(versionAt(newer)).to.equal(Version.fences);
    }),
  );

  const head = writeHead(1n, LOCAL, 0, { identities: [], isSuper: false });
  for (const [what, command] of Object.entries({
    'a kind of command': new JuteWriter().int(99).take(),
    'an opcode': new JuteWriter().raw(head).int(99).string('/x').take(),
  })) {
    it(
      `stops a server at ${what} that it does not know`,
      once(async (sim) => {
        const [leader] = await ensemble(sim);
        const failure = failureOf(leader.process);
        replicationOf(leader.process.channel).call(callTo('command', command, { resolve() {}, reject() {} }));
        expect(await failure).to.include({ code: 'MACHINE_TOO_OLD' });
      }, /cannot read the command/),
    );
  }
});
