import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { Channel, defineBlock } from '../../lib/index.js';
import { inspector } from '../../lib/admin/member/inspector.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { formatServerEntry } from '../../lib/zookeeper/config/server-entry.js';
import { JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { CLUSTER, memberOf } from '../../lib/zookeeper/server/member.js';
import { callTo } from '../../lib/zookeeper/server/commands/call.js';
import {
  Command,
  configure,
  LOCAL,
  Version,
  encodeWriteHeader,
  ZOOKEEPER_MACHINE,
} from '../../lib/zookeeper/state/commands.js';
import { ZooKeeperMachine } from '../../lib/zookeeper/state/machine.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import { all, create, ensemble, exists, serverLines, settled, zkServer } from '../support/zk-sim.js';

const once = (scenario, errors) => simulated(scenario, { runs: 1, errors });
const replicationOf = (channel) => channel.service('replication');
const versionAt = (channel) => replicationOf(channel).version(ZOOKEEPER_MACHINE);
const treeAt = (channel) => [...replicationOf(channel).local(ZOOKEEPER_MACHINE).tree.nodes.keys()];

class OlderMachine extends ZooKeeperMachine {
  version = Version.first;

  apply(command, context) {
    const isKnown = command.readInt32BE() <= Command.configure;
    return super.apply(isKnown ? command : new JuteWriter().int(-1).take(), context);
  }

  /** As in 0.1.0, the first chunk ends before the founding time and `isOverridden`. */
  *snapshot() {
    const [summary, ...rest] = super.snapshot();
    yield* [summary.subarray(0, -9), ...rest];
  }
}

class NewerMachine extends ZooKeeperMachine {
  version = Version.preconditions + 1;
}

/** Runs a member with another machine in the place of a server. It takes no clients. */
async function startWith(sim, server, Machine) {
  const { settings } = loadSettings(server.config);
  const { stack, options } = memberOf(settings);
  const blocks = [defineBlock({ name: ZOOKEEPER_MACHINE, encoding: 'binary', machine: () => new Machine() })];
  const channel = await sim.start(server.name, (env) => Channel.open(stack, { ...options, blocks, env }));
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
      await all(client, [create('/back'), create('/to'), create('/back/again')]);
      await sim.sleep(500);
      expect(versionAt(second.process.channel)).to.equal(Version.first);
      expect(treeAt(older)).to.eql(treeAt(second.process.channel)).and.include('/f');

      await older.close();
      await settled(sim, [await first.start(), second, third]);
      expect(versionAt(first.process.channel)).to.equal(Version.preconditions);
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
      expect(versionAt(newer)).to.equal(Version.preconditions);
    }),
  );

  const head = encodeWriteHeader(1n, LOCAL, 0, { identities: [], isSuper: false });
  for (const [what, command] of Object.entries({
    'a kind of command': new JuteWriter().int(99).take(),
    'an opcode': new JuteWriter().int(Command.write).raw(head).int(99).string('/x').take(),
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

describeOnBoth('An ensemble of version 1', () => {
  const listing = (size) => ({ ...serverLines(size), standaloneEnabled: false });
  const whyNotReady = (server) => server.process.channel[inspector].report().whyNotReady;
  const takeSnapshot = (channel) => buffer(channel.backup());

  /** As an older leader does with its own zoo.cfg. */
  function impose(channel, config) {
    const { servers } = loadSettings(config).settings.ensemble;
    const command = configure(servers.map(formatServerEntry));
    return new Promise((resolve, reject) =>
      replicationOf(channel).call(callTo('command', command, { resolve, reject })),
    );
  }

  async function startOlder(sim, size) {
    const servers = [1, 2, 3].slice(0, size).map((id) => zkServer(sim, id, listing(size)));
    const channels = await Promise.all(servers.map((server) => startWith(sim, server, OlderMachine)));
    await Promise.all(channels.map((channel) => channel.ready()));
    await impose(channels[0], servers[0].config);
    await sim.sleep(500);
    return { servers, channels };
  }

  async function force(sim, channel, lost) {
    for (const server of lost) sim.crash(server);
    await sim.sleep(5000);
    await channel.forceQuorum({ acceptDataLoss: true });
    await channel.ready();
  }

  async function expectWrites(sim, server) {
    await settled(sim, [server]);
    await (await server.connect()).ok(create(`/at-${sim.now}`));
  }

  async function expectHeldBack(sim, server, disks) {
    await sim.sleep(10_000);
    expect((await server.connect()).session).to.be.undefined;
    expect(whyNotReady(server)).to.include(`each must be on ${disks} disks`);
  }

  for (const source of ['log', 'snapshot']) {
    const upgrade = async (channel, server, changes) => {
      if (source === 'snapshot') await takeSnapshot(channel);
      await channel.close();
      await server.start(changes);
    };

    it(
      `that was forced serves after the upgrade, from its ${source}`,
      once(async (sim) => {
        const { servers, channels } = await startOlder(sim, 3);
        await force(sim, channels[0], servers.slice(1));
        // The survivor's file differs from the list in force, though not in its participants.
        await impose(channels[0], { ...servers[0].config, ...serverLines(3, 1) });
        await upgrade(channels[0], servers[0]);
        await expectWrites(sim, servers[0]);
      }),
    );

    it(
      `that was forced holds writes back for an edit made with the upgrade, from its ${source}`,
      once(async (sim) => {
        const { servers, channels } = await startOlder(sim, 3);
        await force(sim, channels[0], servers.slice(1));
        await upgrade(channels[0], servers[0], listing(5));
        await expectHeldBack(sim, servers[0], 3);
      }),
    );

    for (const when of ['before', 'with']) {
      it(
        `holds writes back for an edit made ${when} the upgrade, from its ${source}`,
        once(async (sim) => {
          const { servers, channels } = await startOlder(sim, 1);
          if (when === 'before') await impose(channels[0], { ...servers[0].config, ...listing(3) });
          await upgrade(channels[0], servers[0], listing(3));
          await expectHeldBack(sim, servers[0], 2);
        }),
      );
    }
  }

  it(
    'serves when it is forced while a dead server holds the version back',
    once(async (sim) => {
      const { servers } = await startOlder(sim, 3);
      for (const server of servers) sim.crash(server);
      const [survivor, second] = await Promise.all(servers.slice(0, 2).map((server) => server.start()));
      await settled(sim, [survivor, second]);
      expect(versionAt(survivor.process.channel)).to.equal(Version.first);
      await force(sim, survivor.process.channel, [second]);
      // With no write since the force, nothing but the change of the voters has reached the machine.
      await sim.sleep(3000);
      expect(whyNotReady(survivor)).to.be.undefined;
      await expectWrites(sim, survivor);
    }),
  );
});

describe('A snapshot of the ZooKeeper machine at version 1', () => {
  it('keeps that the participants were listed after a forced recovery', () => {
    const context = { position: { term: 1 }, time: 1, version: Version.first, foundedAt: 1 };
    const [machine, copy] = [new ZooKeeperMachine(), new ZooKeeperMachine()];
    machine.apply(configure([`server.1=${serverLines(1)['server.1']}`]), context);
    for (const chunk of machine.snapshot(Version.first)) copy.restore(chunk, Version.first);
    copy.noteFounding(1, true);
    expect(copy.ensemble.isOverridden).to.be.false;
    copy.noteFounding(2, true);
    expect(copy.ensemble.isOverridden).to.be.true;
  });
});
