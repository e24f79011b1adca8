import { expect } from 'chai';
import { io as connectClient } from 'socket.io-client';
import { eventually, freePortRange, sandbox } from '../support/processes.js';
import { next } from '../support/socket-io.js';

/** Longer than a test may take, so a test that passes has waited for no timeout. */
const NEVER = 600_000;

describe('Socket.IO on real workers', () => {
  const { node } = sandbox();
  let properties;
  let clients;

  beforeEach(async () => {
    const ports = await freePortRange(4);
    properties = { bind_port: ports[0], port_range: 3, hosts: ports.map((port) => `127.0.0.1:${port}`) };
    clients = [];
  });

  afterEach(() => clients.forEach(({ client }) => client.disconnect()));

  async function start(name) {
    const settings = JSON.stringify({ name, properties, requestsTimeout: NEVER });
    const worker = node(['test/system/socket-io-worker.js', settings]);
    const [, port] = await worker.printed(/port (\d+)\n/);
    return { ...worker, url: `http://127.0.0.1:${port}` };
  }

  /** `counts` has what the client got from each worker in its present session. */
  async function join({ url }) {
    const client = connectClient(url, { transports: ['websocket'], reconnection: false, forceNew: true });
    const peer = { client, counts: {} };
    client.on('count', (name, count) => (peer.counts[name] ??= []).push(count));
    clients.push(peer);
    await next(client, 'connect');
    return peer;
  }

  /** Three workers, once they have one view. */
  async function startThree() {
    const workers = await Promise.all([...'ABC'].map(start));
    for (const worker of workers) {
      await eventually(async () => {
        const { client } = await join(worker);
        const servers = await Promise.race([client.emitWithAck('servers'), next(client, 'disconnect')]);
        client.disconnect();
        expect(servers).to.equal(3);
      });
    }
    return workers;
  }

  async function moveTo({ url }, { client }) {
    client.io.uri = url;
    await next(client.connect(), 'connect');
    return client.recovered;
  }

  async function hearsOn({ counts }, names) {
    const lengthOf = (name) => counts[name]?.length ?? 0;
    const before = [...names].map(lengthOf);
    await eventually(() =>
      [...names].forEach((name, place) => expect(lengthOf(name)).to.be.above(before[place] + 5)),
    );
    for (const list of Object.values(counts)) expect(list).to.eql(list.map((_, place) => list[0] + place));
  }

  it('goes on after kill -9, and recovers the clients whose sessions were saved', async () => {
    const [a, b, c] = await startThree();
    const [stays, away, orphan] = await Promise.all([a, c, c].map(join));
    await Promise.all([away, orphan].map((peer) => hearsOn(peer, 'ABC')));
    away.client.io.engine.close();
    await eventually(async () => expect(await stays.client.emitWithAck('homes')).to.have.members(['A', 'C']));
    await hearsOn(stays, 'ABC');

    const orphaned = next(orphan.client, 'disconnect');
    c.child.kill('SIGKILL');
    await c.ended;
    expect(await stays.client.emitWithAck('names')).to.eql(['B']);
    await orphaned;
    expect(await moveTo(b, orphan)).to.equal(false);

    const d = await start('D');
    await hearsOn(stays, 'D');
    expect(await moveTo(d, away)).to.equal(true);
    expect(await stays.client.emitWithAck('homes')).to.have.members(['A', 'B', 'C']);
    await Promise.all([stays, away].map((peer) => hearsOn(peer, 'ABD')));
    expect(away.counts.C.at(-1)).to.equal(stays.counts.C.at(-1));
    for (const { output } of [a, b, d]) expect(output.stderr).not.to.include('Socket.IO');
  });

  it('takes a client over from a worker whose event loop is blocked', async () => {
    const [a, b] = await startThree();
    const peer = await join(a);
    await hearsOn(peer, 'ABC');
    const left = next(peer.client, 'disconnect');
    peer.client.emit('block', 1000);
    peer.client.io.engine.close();
    await left;
    expect(await moveTo(b, peer)).to.equal(true);
    await hearsOn(peer, 'ABC');
  });
});
