import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate as turn } from 'node:timers/promises';
import { expect } from 'chai';
import fc from 'fast-check';
import { Server } from 'socket.io';
import { io as connectClient } from 'socket.io-client';
import { createAdapter } from '../../lib/adapters/socket-io/index.js';
import { decode, encode } from '../../lib/adapters/socket-io/protocol/codec.js';
import { History } from '../../lib/adapters/socket-io/recovery/history.js';
import { PendingRequest } from '../../lib/adapters/socket-io/requests.js';
import { Channel, Client } from '../../lib/index.js';
import { addressesOf } from '../support/clients.js';
import { eventually, freePortRange } from '../support/processes.js';
import { recorded, rejection } from '../support/sim.js';
import { next, warningsDuring } from '../support/socket-io.js';

/** Longer than a test may take, so a test that passes has waited for no timeout. */
const NEVER = 600_000;

describe('the Socket.IO adapter', () => {
  /** The last one never has an adapter. */
  let channels;

  let servers = [];
  let clients = [];

  before(async () => {
    const ports = await freePortRange(4);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    channels = await Promise.all(
      ports.map((bind_port) => Channel.open('elastic', { properties: { bind_port, hosts } })),
    );
    await Promise.all(channels.map((channel) => channel.connect('socket-io')));
    await eventually(() => channels.forEach(({ view }) => expect(view.members).to.have.length(4)));
  });

  after(() => Promise.all(channels.map((channel) => channel.close({ graceful: false }))));

  afterEach(async () => {
    for (const client of clients) client.disconnect();
    await Promise.all(servers.map((io) => io.close()));
    [servers, clients] = [[], []];
  });

  async function serve(channel, serverOptions = {}, adapterOptions = {}) {
    const http = createServer();
    const io = new Server(http, serverOptions);
    io.adapter(createAdapter(channel, { requestsTimeout: NEVER, ...adapterOptions }));
    servers.push(io);
    await once(http.listen(0, '127.0.0.1'), 'listening');
    return io;
  }

  const serveThree = (...options) => Promise.all(channels.slice(0, 3).map((one) => serve(one, ...options)));
  const urlOf = (io) => `http://127.0.0.1:${io.httpServer.address().port}`;

  async function join(io, nsp = '/', options = {}) {
    const client = connectClient(urlOf(io) + nsp, {
      transports: ['websocket'],
      reconnection: false,
      forceNew: true,
      ...options,
    });
    clients.push(client);
    await next(client, 'connect');
    return { client, socket: io.of(nsp).sockets.get(client.id), values: recorded(client, 'value') };
  }

  const joinEach = (ios) => Promise.all(ios.map((io) => join(io)));

  /** What each client has got, once it has all that `nsp` has emitted so far. */
  async function valuesAt(peers, nsp) {
    const ends = peers.map(({ client }) => next(client, 'end'));
    nsp.emit('end');
    await Promise.all(ends);
    return peers.map(({ values }) => values);
  }

  it('broadcasts to all, to rooms, with exceptions and locally, each once and in order', async () => {
    const ios = await serveThree();
    const peers = await joinEach(ios);
    const [io] = ios;
    peers[1].socket.join(['red', 'blue']);
    peers[2].socket.join('blue');
    io.emit('value', 'all');
    io.to(['red', 'blue']).emit('value', 'rooms');
    io.except('red').emit('value', 'not red');
    io.local.emit('value', 'local');
    io.to(peers[2].socket.id).emit('value', 'one');
    peers[0].socket.broadcast.emit('value', 'others');
    expect(await valuesAt(peers, io)).to.eql([
      ['all', 'not red', 'local'],
      ['all', 'rooms', 'others'],
      ['all', 'rooms', 'not red', 'one', 'others'],
    ]);
  });

  it('gives a client of another server what the in-memory adapter gives', async () => {
    const ios = await serveThree();
    const plain = new Server(createServer().listen(0, '127.0.0.1'));
    servers.push(plain);
    await once(plain.httpServer, 'listening');
    const [remote, reference] = await joinEach([ios[1], plain]);
    const payloads = [
      ...[undefined, null, NaN, 'é\ud800', new Date(5), new Date(NaN), new Map([[1, 2]])],
      { gone: undefined, list: [undefined, () => 1], at: new Date(7), url: new URL('http://a.test') },
      { toJSON: () => ({ bytes: Buffer.from('in toJSON') }), secret: 1 },
      [Buffer.alloc(0), new Uint16Array([1, 2, 3]).subarray(1), Uint8Array.of(9).buffer],
      { deep: [{ view: new DataView(Uint8Array.of(1, 2).buffer, 1) }], type: 'Buffer', data: [1] },
    ];
    for (const payload of payloads) for (const io of [ios[0], plain]) io.emit('value', payload);
    const [[got], [expected]] = await Promise.all([valuesAt([remote], ios[0]), valuesAt([reference], plain)]);
    expect(got).to.have.length(payloads.length).and.eql(expected);
  });

  it('encodes any mix of JSON, bytes and dates', () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { depthSize: 'small' },
        fc.oneof(fc.integer(), fc.string(), fc.date(), fc.uint8Array().map(Buffer.from)),
        fc.array(tie('value')),
        fc.dictionary(fc.constantFrom('a', '0', '__proto__', 'toJSON'), tie('value'), {
          noNullPrototype: true,
        }),
      ),
    }));
    fc.assert(
      fc.property(value, (given) => void expect(decode(encode([given], true))).to.eql([given])),
      { seed: 1, numRuns: 200 },
    );
  });

  it('throws at an emit that cannot be encoded, and goes on', async () => {
    const ios = await serveThree({ connectionStateRecovery: {} });
    const peer = await join(ios[1]);
    const cycle = { self: {} };
    cycle.self = cycle;
    for (const bad of [cycle, 1n]) expect(() => ios[0].emit('value', bad)).to.throw(/no cycle and no bigint/);
    ios[0].emit('value', 1);
    expect(await valuesAt([peer], ios[0])).to.eql([[1]]);
  });

  it('writes a burst to a client in fewer system calls than packets', async () => {
    const ios = await serveThree();
    const peer = await join(ios[1]);
    const stream = peer.socket.request.socket;
    const { _writev } = stream;
    let writes = 0;
    stream._writev = (...args) => (writes++, _writev.apply(stream, args));
    for (let count = 0; count < 100; count++) ios[0].emit('value', count);
    expect((await valuesAt([peer], ios[0]))[0]).to.have.length(100);
    expect(writes).to.be.within(1, 10);
  });

  it('collects the acknowledgements of all clients, of local ones, and of one', async () => {
    const ios = await serveThree();
    const peers = await joinEach([...ios, ios[1]]);
    peers.forEach(({ client }, place) => client.on('ask', (ack) => ack(Buffer.of(place))));
    const all = await ios[0].timeout(NEVER).emitWithAck('ask');
    expect(all.map(([place]) => place)).to.have.members([0, 1, 2, 3]);
    expect(await ios[0].local.timeout(NEVER).emitWithAck('ask')).to.eql([Buffer.of(0)]);
    expect(await ios[0].to('nobody').timeout(NEVER).emitWithAck('ask')).to.eql([]);
    const [remote] = await ios[0].in(peers[2].socket.id).fetchSockets();
    expect(await remote.timeout(NEVER).emitWithAck('ask')).to.eql(Buffer.of(2));
    expect(ios[0].sockets.adapter.ackRequests.size).to.equal(0);
  });

  it('takes any timeout that Socket.IO takes', async () => {
    const ios = await serveThree();
    const peer = await join(ios[1]);
    const warnings = await warningsDuring(async () => {
      for (const timeout of [String(NEVER), 0, -1]) {
        peer.client.once('value', (value, ack) => ack());
        await new Promise((done) => ios[0].timeout(timeout).emit('value', timeout, done));
        expect((await valuesAt([peer], ios[0]))[0].at(-1)).to.equal(timeout);
      }
    });
    // Newer releases of Node warn of the negative one, which Socket.IO itself hands to `setTimeout`.
    expect(warnings.filter((warning) => !String(warning).startsWith('-1 is a negative'))).to.eql([]);
    expect(await ios[0].timeout(String(NEVER)).fetchSockets()).to.have.length(1);
  });

  it('times out for a silent client, and forgets its callback', async () => {
    const ios = await serveThree();
    const { client, socket } = await join(ios[1]);
    const asked = next(client, 'ask');
    expect((await rejection(ios[0].timeout(50).emitWithAck('ask'))).message).to.include('timed out');
    await asked;
    await eventually(() =>
      expect([socket.acks.size, ios[0].sockets.adapter.ackRequests.size]).to.eql([0, 0]),
    );
  });

  it('fetches, moves and disconnects the sockets of all servers, in the order of the calls', async () => {
    const ios = await serveThree();
    const peers = await joinEach(ios);
    const ids = peers.map(({ socket }) => socket.id);
    peers[1].socket.data = { avatar: Buffer.of(1), since: new Date(0) };
    peers[1].socket.handshake.sessionStore = peers[1].socket;
    ios[0].socketsJoin('red');
    ios[0].in(ids[2]).socketsLeave('red');
    const [own, other, ...rest] = await ios[0].in('red').fetchSockets();
    expect(own).to.equal(peers[0].socket);
    expect(rest).to.eql([]);
    expect(other.data).to.eql({ avatar: Buffer.of(1), since: '1970-01-01T00:00:00.000Z' });
    expect([...other.rooms]).to.eql([ids[1], 'red']);
    expect(other.handshake.address).to.equal('127.0.0.1');
    expect(await ios[0].local.fetchSockets()).to.have.length(1);
    ios[0].in('red').disconnectSockets();
    expect([...(await ios[0].allSockets())]).to.eql([ids[2]]);
  });

  it('fails a fetch at once if a server cannot encode its sockets', async () => {
    const ios = await serveThree();
    (await join(ios[1])).socket.data = 1n;
    const { code, message } = await rejection(ios[0].fetchSockets());
    expect(code).to.equal('BAD_RESULT');
    expect(message).to.include(channels[1].name).and.include('bigint');
  });

  it('emits to the other servers, and collects one answer from each', async () => {
    const ios = await serveThree();
    const told = ios.map((io) => recorded(io, 'tell'));
    ios.forEach((io, place) => io.on('ask', (base, answer) => [answer(base + place), answer('again')]));
    ios[0].serverSideEmit('tell', Buffer.of(7));
    expect(await ios[0].serverSideEmitWithAck('ask', 10)).to.have.members([11, 12]);
    expect(told).to.eql([[], [Buffer.of(7)], [Buffer.of(7)]]);
  });

  it('names the server that does not answer', async () => {
    const [io] = await Promise.all([serve(channels[0], {}, { requestsTimeout: 50 }), serve(channels[1])]);
    const { code, cause } = await rejection(io.serverSideEmitWithAck('ask'));
    expect(code).to.equal('NO_REPLY');
    expect(cause.message).to.include(channels[1].name).and.include('requestsTimeout');
    expect(io.sockets.adapter.requests.size).to.equal(0);
  });

  it('does not wait for a server that only emits, unless it has a listener', async () => {
    const ios = await serveThree();
    ios.forEach((io, place) => io.on('ask', (answer) => answer(place)));
    const emitter = new Server({ adapter: createAdapter(channels[1]) });
    try {
      expect(await ios[0].serverSideEmitWithAck('ask')).to.have.members([1, 2]);
      emitter.on('ask', (answer) => answer('emitter'));
      expect(await ios[0].serverSideEmitWithAck('ask')).to.have.members([1, 2, 'emitter']);
    } finally {
      emitter.sockets.adapter.close();
    }
  });

  it('takes an answer that was waiting while its own event loop was blocked past the timeout', async () => {
    const { self } = channels[1].status();
    const error = await new Promise((end) => {
      const request = new PendingRequest([self], 1, { value() {}, end });
      setTimeout(() => request.add(self.id, { total: 0, values: [] }), 1);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    });
    expect(error).to.equal(undefined);
  });

  it('counts only the open servers that have the namespace and the key', async () => {
    const ios = await serveThree();
    await serve(channels[1], {}, { key: 'another' });
    for (const io of ios.slice(0, 2)) io.of('/two');
    const counts = () => Promise.all(['/', '/two'].map((nsp) => ios[0].of(nsp).adapter.serverCount()));
    expect(await counts()).to.eql([3, 2]);
    ios[1].adapter(ios[1].adapter());
    expect(await counts()).to.eql([3, 2]);
    await ios[1].close();
    expect(await counts()).to.eql([2, 1]);
    expect(await ios[0].of('/two').serverSideEmitWithAck('ask')).to.eql([]);
  });

  it('keeps dynamic namespaces apart, and lets one that was cleaned up say so', async () => {
    const ios = await serveThree({ cleanupEmptyChildNamespaces: true, connectionStateRecovery: {} });
    const parents = ios.map((io) => io.of(/^\/team-/));
    const [leaver, ...peers] = await Promise.all(
      [0, 1].flatMap((place) => ['/team-a', '/team-b'].map((nsp) => join(ios[place], nsp))),
    );
    const argumentCounts = [];
    for (const { client } of peers) client.on('value', (...args) => argumentCounts.push(args.length));
    parents[0].except('nobody').emit('value', 'both');
    leaver.socket.on('disconnect', () => leaver.socket.nsp.emit('value', 'left'));
    leaver.socket.disconnect();
    await valuesAt([peers[0], peers[2]], ios[0].of('/team-b'));
    await valuesAt([peers[1]], leaver.socket.nsp);
    expect(peers.map(({ values }) => values)).to.eql([['both'], ['both', 'left'], ['both']]);
    expect(argumentCounts, 'a value and one offset').to.eql([2, 2, 2, 2]);
  });

  it('reaches a client whose dynamic namespace was cleaned up while it was connecting', async () => {
    const ios = await serveThree({ cleanupEmptyChildNamespaces: true });
    ios[0].of(/^\/team-/);
    const { socket: leaver } = await join(ios[0], '/team-a');
    leaver.nsp.use((socket, pass) => (leaver.disconnect(), pass()));
    const peer = await join(ios[0], '/team-a');
    const nsp = ios[1].of('/team-a');
    expect((await nsp.fetchSockets()).map(({ id }) => id)).to.eql([peer.client.id]);
    nsp.emit('value', 1);
    expect(await valuesAt([peer], nsp)).to.eql([[1]]);
    peer.client.disconnect();
    await eventually(() => expect(leaver.nsp.sockets.size).to.equal(0));
    expect(await nsp.adapter.serverCount(), 'and the new child that `join` made').to.equal(2);
  });

  it('lists the rooms of all servers', async () => {
    const ios = await serveThree();
    const sockets = (await joinEach(ios)).map(({ socket }) => socket);
    for (const socket of sockets) socket.join('red');
    const rooms = await ios[0].sockets.adapter.allRooms();
    expect([...rooms]).to.have.members(['red', ...sockets.map(({ id }) => id)]);
  });

  it('joins several servers on one channel', async () => {
    const ios = await Promise.all([0, 0, 1, 1].map((place) => serve(channels[place])));
    const peers = await joinEach(ios);
    ios.forEach((io, place) => io.on('ask', (answer) => answer(place)));
    peers.forEach(({ client }, place) => client.on('ask', (ack) => ack(place)));
    ios[0].socketsJoin('red');
    ios[0].to('red').emit('value', 1);
    expect(await valuesAt(peers, ios[0])).to.eql([[1], [1], [1], [1]]);
    expect(await ios[0].serverSideEmitWithAck('ask')).to.have.members([1, 2, 3]);
    expect(await ios[0].timeout(NEVER).emitWithAck('ask')).to.have.members([0, 1, 2, 3]);
    expect(await ios[0].fetchSockets()).to.have.length(4);
  });

  describe('with connection state recovery', () => {
    const RECOVERY = { connectionStateRecovery: {} };

    async function drop({ client, socket }) {
      const noticed = Promise.all([next(socket, 'disconnect'), next(client, 'disconnect')]);
      client.io.engine.close();
      await noticed;
    }

    async function moveTo(io, { client }) {
      client.io.uri = urlOf(io);
      await next(client.connect(), 'connect');
      return io.of(client.nsp).sockets.get(client.id);
    }

    it('gives the session and the missed events to a client that moves to another server', async () => {
      const ios = await serveThree(RECOVERY);
      for (const io of ios) io.of(/^\/team-/);
      const peer = await join(ios[0], '/team-a');
      const { id, nsp } = peer.socket;
      peer.socket.join('red');
      peer.socket.data = { since: new Date(3), key: Buffer.of(4) };
      await valuesAt([peer], nsp);
      await drop(peer);
      const changing = { count: 1 };
      nsp.to('red').emit('value', changing);
      changing.count++;
      nsp.to('blue').emit('value', 'other room');
      nsp.except('red').emit('value', 'excepted');
      nsp.volatile.emit('value', 'volatile');
      ios[0].emit('value', 'other namespace');
      peer.socket.emit('value', Buffer.of(2));
      // Once the others have answered, they have all of the above.
      await nsp.fetchSockets();
      const socket = await moveTo(ios[1], peer);
      expect([peer.client.recovered, socket.recovered, socket.id]).to.eql([true, true, id]);
      expect([socket.data, [...socket.rooms]]).to.eql([peer.socket.data, [id, 'red']]);
      expect(await valuesAt([peer], nsp)).to.eql([[{ count: 1 }, Buffer.of(2)]]);
    });

    it('sends nothing before the middlewares pass, and loses nothing that comes while they run', async () => {
      const ios = await serveThree({ connectionStateRecovery: { skipMiddlewares: false } });
      const peer = await join(ios[0]);
      await valuesAt([peer], ios[0]);
      await drop(peer);
      ios[0].emit('value', 'away');
      let written;
      ios[1].use((socket, pass) => {
        written = socket.conn.writeBuffer.length + peer.client.receiveBuffer.length;
        ios[0].emit('value', 'in the middleware');
        ios[0].fetchSockets().then(() => pass());
      });
      await moveTo(ios[1], peer);
      expect([peer.client.recovered, written]).to.eql([true, 0]);
      expect(await valuesAt([peer], ios[0])).to.eql([['away', 'in the middleware']]);
    });

    it('reaches a client that took the place of the only socket of a dynamic namespace', async () => {
      const ios = await serveThree({ ...RECOVERY, cleanupEmptyChildNamespaces: true });
      ios[0].of(/^\/team-/);
      const old = await join(ios[0], '/team-a');
      await valuesAt([old], old.socket.nsp);
      const auth = { pid: old.client._pid, offset: old.client._lastOffset };
      const peer = await join(ios[0], '/team-a', { auth });
      expect(peer.client.id).to.equal(old.socket.id);
      expect(await ios[1].of('/team-a').fetchSockets()).to.have.length(1);
    });

    it('leaves no socket behind if missed events are dropped while the middlewares run', async () => {
      const options = { connectionStateRecovery: { skipMiddlewares: false } };
      // A key of its own, because the servers of a key share the largest limit.
      const ios = await serveThree(options, { key: 'small', maxRecoveryBytes: 10_000 });
      const peer = await join(ios[0]);
      await valuesAt([peer], ios[0]);
      await drop(peer);
      ios[1].use((socket, pass) => {
        if (socket.recovered) ios[1].emit('value', 'x'.repeat(10_000));
        pass();
      });
      peer.client.io.uri = urlOf(ios[1]);
      await next(peer.client.connect(), 'disconnect');
      expect(await ios[0].fetchSockets()).to.have.length(0);
      expect((await moveTo(ios[1], peer)).recovered).to.equal(false);
    });

    it('waits until a member that lags has the events that the client already has', async () => {
      const { view } = channels[0];
      const [ahead, behind] = [0, 1].map(() => new History(() => true, expect.fail));
      function record(history, seq) {
        const broadcast = { type: 'broadcast', nsp: '/', data: ['value', seq], seq };
        history.record(view.coordinator.id, seq, broadcast, encode(broadcast));
      }
      for (const history of [ahead, behind]) {
        history.install(view, false);
        history.retain(NEVER, 10_000);
      }
      record(ahead, 1);
      const { offset } = ahead.clock;
      const last = { sent: offset, at: offset };
      const replay = behind.replay({ nsp: '/', rooms: [], stable: last, last }, offset, NEVER);
      await turn();
      for (const seq of [1, 2]) record(behind, seq);
      expect((await replay).events).to.eql([['value', 2]]);
      behind.close();
      ahead.close();
    });

    it("keeps a socket's own acknowledgements at its server", async () => {
      const ios = await serveThree(RECOVERY);
      const [own, other] = await joinEach(ios.slice(0, 2));
      other.socket.join(own.socket.id);
      own.client.on('value', (value, ack) => ack(value + 1));
      expect(await own.socket.emitWithAck('value', 1)).to.equal(2);
      expect(await valuesAt([other], ios[0])).to.eql([[]]);
    });

    it('does not recover a session that has expired, or whose data cannot be encoded', async () => {
      const ios = await serveThree({ connectionStateRecovery: { maxDisconnectionDuration: 0 } });
      const peers = await joinEach([ios[0], ios[0]]);
      await valuesAt(peers, ios[0]);
      peers[1].socket.data = 1n;
      const warnings = await warningsDuring(() => Promise.all(peers.map(drop)));
      expect(warnings.map(({ code }) => code)).to.eql(['BAD_ARGUMENT']);
      await ios[0].fetchSockets();
      for (const peer of peers) expect((await moveTo(ios[1], peer)).recovered).to.equal(false);
    });
  });

  it('refuses what it cannot use, with the cure', async () => {
    const client = await Client.connect(addressesOf(channels), { cluster: 'socket-io' });
    try {
      expect(() => createAdapter(client)).to.throw(/a Client gets no messages.*Channel\.open/);
    } finally {
      await client.close();
    }
    expect(() => createAdapter(Promise.resolve(channels[0]))).to.throw(/Await Channel\.open/);
    expect(() => createAdapter({ publish() {} }, {})).to.throw(/takes a channel first/);
    expect(() => createAdapter(channels[0], { requestTimeout: 1 })).to.throw(/"requestsTimeout"\?/);
    expect(() => createAdapter(channels[0], { maxRecoveryBytes: '1M' })).to.throw(/whole number/);
  });
});
