import { once } from 'node:events';
import { get } from 'node:http';
import { expect } from 'chai';
import express from 'express';
import { adminHandler } from '../../lib/admin/index.js';
import { serveAdmin } from '../../lib/admin/http/server.js';
import { Channel } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { ZooKeeperServer } from '../../lib/zookeeper/index.js';
import { freePortRange, sandbox } from '../support/processes.js';

const logger = stderrLogger('silent');

describe('the admin pages', () => {
  const opened = [];
  afterEach(() => Promise.all(opened.splice(0).map((one) => one.close({ graceful: false }))));
  const { directory, node } = sandbox();
  const keep = (one) => (opened.push(one), one);

  const client = (port) => async (path, options) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, options);
    return { status: response.status, body: await response.text() };
  };

  async function serve(stack, options) {
    const channel = keep(await Channel.open(stack, { logger, ...options }));
    const { port } = keep(await serveAdmin(channel, { host: '127.0.0.1', port: 0 }));
    return { channel, port, ask: client(port) };
  }

  it('follow a member from before its connect to after its close', async () => {
    const { channel, ask } = await serve('local');
    const probes = async () => [(await ask('/live')).status, (await ask('/ready?from=probe')).status];
    expect(await probes()).to.eql([200, 503]);
    await channel.connect();
    await channel.ready();
    expect(await probes()).to.eql([200, 200]);
    await channel.close();
    expect(await probes()).to.eql([503, 503]);
    for (const path of ['/status', '/cluster', '/metrics']) expect((await ask(path)).status).to.equal(200);
  });

  it('say why there is no quorum, and show no secret', async () => {
    const [port] = await freePortRange(1);
    const secret = 'a secret that nobody may see';
    const properties = { secret, bind_port: port, hosts: `127.0.0.1:${port}`, data_dir: directory() };
    const { channel, ask } = await serve('raft', { name: 'A', properties });
    await channel.connect();
    expect(await ask('/ready'))
      .to.include({ status: 503 })
      .and.property('body')
      .includes('Not found: B, C');
    const { body } = await ask('/status');
    expect(body).not.to.include(secret);
    expect(JSON.parse(body).layers[0].options).to.include({ secret: '(hidden)', bind_port: port });
  });

  it('count messages, and keep a name inside its label', async () => {
    const { channel, ask } = await serve('local', { name: 'a"} 1\nfake 2\x1b' });
    await channel.connect();
    await channel.ready();
    const delivered = once(channel, 'message');
    await Promise.all([channel.send('1'), channel.send('2'), channel.send('3'), delivered]);
    const lines = (await ask('/metrics')).body.split('\n');
    expect(lines).to.include.members([
      'quorate_messages_sent_total 3',
      'quorate_messages_received_total 3',
      'quorate_role{role="leader"} 1',
      'quorate_leader_changes_total 1',
      'quorate_state_bytes 0',
      `quorate_state_limit_bytes ${channel.status().stateLimitBytes}`,
    ]);
    expect(lines.join('\n')).to.include(String.raw`{member="a\"} 1\\u000afake 2\\u001b",`);
  });

  it('are read-only, and refuse a foreign Host on loopback', async () => {
    const { port, ask } = await serve('local');
    expect((await ask('/status', { method: 'POST' })).status).to.equal(405);
    expect(await ask('/live', { method: 'HEAD' })).to.eql({ status: 200, body: '' });
    expect((await ask('/constructor')).status).to.equal(404);
    const hosts = { 'evil.test': 403, '127.0.0.1.evil.test': 403, 'localhost:9': 200, '[::1]:9': 200 };
    for (const [host, status] of Object.entries(hosts)) {
      const [response] = await once(get({ host: '127.0.0.1', port, headers: { host } }), 'response');
      expect(response.resume().statusCode, host).to.equal(status);
    }
  });

  it('mount under a prefix in Express, and pass other paths on', async () => {
    const channel = keep(await Channel.open('local'));
    const app = express().use('/ops', adminHandler(channel));
    const server = app.get('/ops/mine', (_, response) => response.send('mine')).listen(0, '127.0.0.1');
    keep({ close: () => server.close().closeAllConnections() });
    await once(server, 'listening');
    const ask = client(server.address().port);
    expect((await ask('/ops/live')).body).to.equal('live\n');
    expect((await ask('/ops/mine')).body).to.equal('mine');
  });

  it("are served by a ZooKeeper server that is asked to, with mntr's figures", async () => {
    const config = { dataDir: directory(), clientPort: 0 };
    const addressWith = (keys) => loadSettings({ ...config, ...keys }).settings.adminAddress;
    expect(addressWith({})).to.equal(undefined);
    expect(addressWith({ 'admin.enableServer': false, 'admin.serverPort': 1 })).to.equal(undefined);
    expect(addressWith({ 'admin.enableServer': true })).to.eql({ host: '127.0.0.1', port: 8080 });
    expect(() => addressWith({ 'admin.serverPort': 1, 'admin.forceHttps': true })).to.throw('proxy');

    const server = keep(await ZooKeeperServer.start({ ...config, 'admin.serverPort': 0 }, { logger }));
    const ask = client(server.adminPort);
    expect((await ask('/ready')).status).to.equal(200);
    expect((await ask('/metrics')).body)
      .to.match(/^zk_znode_count \d+$/m)
      .and.match(/^quorate_commit_latency_seconds_count \d+$/m)
      .and.match(/^quorate_sync_duration_seconds_count [1-9]/m)
      .and.include('quorate_role{role="standalone"} 1');
  });

  it('cost a member that does not use them neither node:http nor prom-client', async () => {
    const script = `
      const { Channel } = await import('quorate');
      await import('quorate/zookeeper');
      await import('quorate/admin');
      const channel = await Channel.open('local');
      await channel.connect();
      const { cache } = (await import('node:module')).createRequire(process.cwd() + '/');
      const loaded = [...process.moduleLoadList, ...Object.keys(cache)];
      console.log(JSON.stringify(loaded.filter((name) => /^NativeModule http$|prom-client/.test(name))));
      await channel.close();`;
    const { stdout, stderr } = await node(['--input-type=module', '-e', script]).ended;
    expect(stdout, stderr).to.equal('[]\n');
  });
});
