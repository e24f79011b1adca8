import { expect } from 'chai';
import { digestAclEntry } from '../../lib/zookeeper/client/index.js';
import { eventually } from './processes.js';
import { clientSandbox, failure, reaches, recorder } from './zk-client.js';
import { zkSandbox } from './zk-servers.js';

/** What takes an ensemble of real processes, and so is too slow for the quick tests. */
export function clientEnsembleSuite(kind) {
  const connect = clientSandbox();
  const start = zkSandbox();

  it('moves to another server when its own dies', async () => {
    const cluster = await start(kind, { participants: 3 });
    const zk = await connect(cluster.connectString);
    const watch = recorder();
    await zk.create('/mine', '', { ephemeral: true });
    await zk.getData('/mine', { watch });
    const own = cluster.servers.find(({ connectString }) => connectString === zk.server);
    await Promise.all([reaches(zk, 'disconnected'), own.kill()]);
    await cluster.leaderFirst();
    await (await connect(cluster.connectString)).setData('/mine', 'x');
    expect(await watch.after(1)).to.eql(['dataChanged /mine']);
    expect(await zk.getEphemerals()).to.eql(['/mine']);
  });

  it('reads and changes the configuration, from under a chroot', async () => {
    const superDigest = digestAclEntry('super', 'pw').id;
    const cluster = await start(kind, {
      participants: 3,
      config: ['reconfigEnabled=true', 'standaloneEnabled=false'],
      flags: [`-Dzookeeper.DigestAuthenticationProvider.superDigest=${superDigest}`],
    });
    const [leader, , { id }] = await cluster.leaderFirst();
    const zk = await connect(`${leader.connectString}/app`, {
      auth: [{ scheme: 'digest', auth: 'super:pw' }],
    });
    const watch = recorder();
    expect(String((await zk.getConfig({ watch })).data)).to.include(`server.${id}=`);
    await failure(zk.reconfig({ remove: [id], fromVersion: 12345n }), 'BAD_VERSION');
    const { data } = await zk.reconfig({ remove: [id] });
    expect(String(data)).to.include(`server.${leader.id}=`).and.not.include(`server.${id}=`);
    expect(await watch.after(1)).to.eql(['dataChanged /zookeeper/config']);
  });

  it('reads from a server without a quorum, and writes again once there is one', async () => {
    const cluster = await start(kind, {
      participants: 2,
      config: ['localSessionsEnabled=true', 'localSessionsUpgradingEnabled=true'],
      flags: ['-Dreadonlymode.enabled=true'],
    });
    const [first, second] = await cluster.leaderFirst();
    const writer = await connect(first.connectString);
    await writer.create('/a', 'x');
    await writer.close();
    await second.kill();
    await eventually(async () => expect(await first.mode()).to.equal('read-only'));
    const zk = await connect(cluster.connectString, { allowReadOnly: true });
    expect([zk.state, String((await zk.getData('/a')).data)]).to.eql(['readOnly', 'x']);
    await failure(zk.setData('/a', 'y'), 'READ_ONLY');
    second.launch();
    await reaches(zk, 'connected');
    expect(await zk.setData('/a', 'y')).to.include({ version: 1 });
  });
}
