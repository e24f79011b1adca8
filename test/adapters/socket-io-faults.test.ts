import { expect } from 'chai';
import { join, oneView, rejection, simulated } from '../support/sim.js';
import { SimulatedClient, simulatedServer, warningsDuring } from '../support/socket-io.js';

const NEVER = 600_000;
/** Virtual time for a message to reach every member. */
const SETTLE_MS = 100;

async function threeServers(sim, adapterOptions = {}, stack = 'tcp') {
  const channels = await sim.cluster(stack, ['A', 'B', 'C']);
  const ios = channels.map((channel) => simulatedServer(channel, {}, adapterOptions));
  await sim.sleep(SETTLE_MS);
  return { channels, ios };
}

/** A client that has an offset, without which Socket.IO does not try to recover. */
async function clientAt(io) {
  const client = new SimulatedClient();
  const socket = await client.connect(io);
  socket.join('red');
  socket.emit('value', 'welcome');
  client.values.length = 0;
  return { client, socket };
}

const MEBIBYTE = Buffer.alloc(2 ** 20);

/** Fills the channel's window and allowance. The result withdraws the sends, to spare the test their delivery. */
function occupy(channel, mebibytes) {
  const sends = new AbortController();
  for (let count = 0; count < mebibytes; count++)
    channel.send(MEBIBYTE, { signal: sends.signal }).catch(() => undefined);
  return () => sends.abort();
}

async function joinAsD(sim, channels) {
  const hosts = channels.map((channel) => `127.0.0.1:${channel.status().self.address.port}`);
  return join(sim, 'tcp', 'D', { properties: { hosts } });
}

/** Clients move between servers that all emit, and check that each sender's events are consecutive in a session. */
async function roamDuring(sim, faults) {
  const { channels, ios } = await threeServers(sim);
  const counts = channels.map(() => 0);
  const lives = channels.map(() => 0);
  const outcomes = { recovered: 0, fresh: 0 };
  let isRunning = true;
  sim.network.loss = 0.02;

  async function emit(place) {
    for (; isRunning; await sim.sleep(sim.random.integer(1, 200)))
      if (!sim.isStalled(channels[place]))
        ios[place]?.emit('value', [`${place}.${lives[place]}`, ++counts[place]]);
  }

  const homes = new Map();
  async function roam() {
    const client = new SimulatedClient();
    let latest = new Map();
    let hasOffset = false;
    while (isRunning) {
      const io = sim.random.pick(ios.filter(Boolean));
      homes.set(client, io);
      if (!(await client.connect(io))) continue;
      if (hasOffset) outcomes[client.recovered ? 'recovered' : 'fresh']++;
      if (!client.recovered) latest = new Map();
      await sim.sleep(sim.random.integer(0, 1000));
      client.isReachable = false;
      await sim.sleep(sim.random.integer(0, 200));
      if (sim.random.integer(0, 3) > 0) await client.drop();
      for (const [sender, count] of client.values.splice(0)) {
        expect(count, `from ${sender}`).to.equal((latest.get(sender) ?? count - 1) + 1);
        latest.set(sender, count);
        hasOffset = true;
      }
      await sim.sleep(sim.random.integer(0, 200));
    }
  }

  async function restart(place) {
    const io = ios[place];
    ios[place] = undefined;
    sim.crash(channels[place]);
    for (const [client, home] of homes) if (home === io) await client.drop();
    channels[place] = await sim.restart(channels[place]);
    lives[place]++;
    ios[place] = simulatedServer(channels[place]);
  }

  async function disturb() {
    for (let round = 0; round < 4; round++) {
      const place = sim.random.integer(0, 2);
      await sim.sleep(1000);
      const fault = sim.random.pick(faults);
      if (fault === 'restart') await restart(place);
      else if (fault === 'stall') sim.stall(channels[place], 1500);
      else sim.isolate(channels[place]);
      await sim.sleep(fault === 'isolate' ? 9000 : 1500);
      sim.heal();
      await oneView(sim, channels);
    }
    isRunning = false;
  }

  await warningsDuring(() => Promise.all([disturb(), ...[0, 1, 2].map(emit), roam(), roam(), roam()]));
  return outcomes;
}

const scenario = (run) => simulated(run, { runs: 2 });

describe('the Socket.IO adapter, when members fail', () => {
  it(
    'ends every request at the view without the server that crashed',
    scenario(async (sim) => {
      const { channels, ios } = await threeServers(sim);
      const { socket } = await clientAt(ios[2]);

      ios[1].on('ask', (answer) => answer('B'));
      const asked = [ios[0].serverSideEmitWithAck('ask'), ios[0].timeout(NEVER).emitWithAck('ask')];
      // As for an emit to one remote socket, which succeeds when a second count is reported.
      const counts = [];
      const single = { rooms: new Set([socket.id]), flags: { expectSingleResponse: true } };
      ios[0].sockets.adapter.broadcastWithAck({ type: 2, data: ['ask'] }, single, (count) =>
        counts.push(count),
      );

      await sim.sleep(SETTLE_MS);
      sim.crash(channels[2]);
      const results = await Promise.all([
        ...asked,
        ios[0].fetchSockets(),
        ios[0].sockets.adapter.serverCount(),
      ]);
      expect(results).to.eql([['B'], [], [], 2]);
      expect(counts).to.eql([0]);
    }),
  );

  it(
    'does not wait for a stalled member that has no adapter',
    scenario(async (sim) => {
      const channels = await sim.cluster('tcp', ['A', 'B', 'C']);
      const [io] = channels.slice(0, 2).map((channel) => simulatedServer(channel));
      expect(await io.sockets.adapter.serverCount()).to.equal(2);
      sim.stall(channels[2], 2000);
      expect(await io.sockets.adapter.serverCount()).to.equal(2);
      expect(sim.isStalled(channels[2])).to.equal(true);
      await sim.sleep(2000);
      simulatedServer(channels[2]);
      await sim.sleep(SETTLE_MS);
      expect(await io.sockets.adapter.serverCount()).to.equal(3);
    }),
  );

  it(
    'serves each side of a partition, and then makes those clients start afresh that have missed something',
    scenario(async (sim) => {
      const { channels, ios } = await threeServers(sim, {}, 'raft');
      const [alone, other, away] = await Promise.all([ios[0], ios[1], ios[0]].map(clientAt));
      await away.client.drop();
      await sim.sleep(SETTLE_MS);
      sim.partition(['A'], ['B', 'C']);
      const fetched = await Promise.all(ios.map((io) => io.fetchSockets()));
      expect(fetched.map(([{ id }]) => id)).to.eql([alone, other, other].map(({ socket }) => socket.id));
      expect(fetched.flat()).to.have.length(3);
      ios[2].emit('value', 'apart');
      await sim.sleep(SETTLE_MS);
      sim.heal();
      await oneView(sim, channels);
      await sim.sleep(SETTLE_MS);
      expect([alone.client.isConnected, other.client.isConnected]).to.eql([false, true]);
      await alone.client.connect(ios[1]);
      expect([alone.client.recovered, alone.client.values]).to.eql([false, []]);
      await away.client.connect(ios[0]);
      expect([away.client.recovered, away.client.values]).to.eql([true, ['apart']]);
    }),
  );

  it(
    'drops what a flood has no room for, warns once, and tells the clients that missed it',
    simulated(
      async (sim) => {
        const channels = await sim.cluster('tcp', ['A', 'B']);
        const ios = channels.map((channel) => simulatedServer(channel));
        const { client } = await clientAt(ios[1]);
        await sim.sleep(SETTLE_MS);
        const warnings = await warningsDuring(async () => {
          const withdraw = occupy(channels[0], 200);
          for (let count = 0; count < 3; count++) ios[0].emit('value', MEBIBYTE);
          withdraw();
          await sim.sleep(SETTLE_MS);
        });
        expect(warnings.map(({ code }) => code)).to.eql(['OVERLOADED']);
        ios[0].emit('value', 'next');
        await sim.until(() => !client.isConnected);
        await client.connect(ios[0]);
        expect([client.recovered, client.values]).to.eql([false, []]);
      },
      { runs: 1 },
    ),
  );

  it(
    'delivers in order a burst of more emits than the channel has room for as single sends',
    simulated(
      async (sim) => {
        const channels = await sim.cluster('tcp', ['A', 'B']);
        const ios = channels.map((channel) =>
          simulatedServer(channel, { connectionStateRecovery: undefined }),
        );
        const { client } = await clientAt(ios[1]);
        const expected = [];
        const warnings = await warningsDuring(async () => {
          // This leaves room for fewer than 15,000 small sends.
          const withdraw = occupy(channels[0], 126);
          for (let count = 0; count < 20_000; count++) ios[0].emit('value', (expected[count] = count));
          withdraw();
          await ios[0].fetchSockets();
        });
        expect(warnings).to.eql([]);
        expect(client.values).to.eql(expected);
      },
      { runs: 1 },
    ),
  );

  it(
    'closes a server only when its last events and sessions no longer wait for room',
    simulated(
      async (sim) => {
        const { channels, ios } = await threeServers(sim);
        const { client } = await clientAt(ios[0]);
        client.isReachable = false;
        occupy(channels[0], 20);
        ios[0].emit('value', 'last');
        await ios[0].close();
        await channels[0].close();
        await client.connect(ios[1]);
        expect([client.recovered, client.values]).to.eql([true, ['last']]);
      },
      { runs: 1 },
    ),
  );

  it(
    'closes a server after requestsTimeout if no room comes',
    simulated(
      async (sim) => {
        const { channels, ios } = await threeServers(sim, { requestsTimeout: 500 });
        sim.stall(channels[2], 2000);
        const withdraw = occupy(channels[0], 20);
        await ios[0].close();
        withdraw();
        expect(sim.isStalled(channels[2])).to.equal(true);
      },
      { runs: 1 },
    ),
  );

  it(
    'serves its own clients before the channel connects and after it closes, and fails requests',
    scenario(async (sim) => {
      const channel = await sim.open('tcp', { name: 'A' });
      const io = simulatedServer(channel);
      const client = new SimulatedClient();
      await client.connect(io);
      const warnings = await warningsDuring(async () => {
        io.emit('value', 'early');
        expect((await rejection(io.fetchSockets())).code).to.equal('NOT_CONNECTED');
        await channel.connect();
        expect(await io.fetchSockets()).to.have.length(1);
        await channel.close();
        io.emit('value', 'late');
        expect((await rejection(io.fetchSockets())).code).to.equal('CLOSED');
      });
      expect(warnings.map(({ code }) => code)).to.eql(['NOT_CONNECTED', 'CLOSED']);
      expect(client.values).to.eql(['early', 'late']);
    }),
  );

  describe('recovers a client', () => {
    it(
      'whose old server has not noticed that it is gone',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim);
        const { client, socket } = await clientAt(ios[0]);
        socket.emit('value', 1);
        client.isReachable = false;
        socket.emit('value', 2);
        await client.connect(ios[1]);
        expect([client.recovered, client.values, socket.connected]).to.eql([true, [1, 2], false]);
      }),
    );

    it(
      'at a member that joined after its old server had closed',
      scenario(async (sim) => {
        const { channels, ios } = await threeServers(sim);
        const { client } = await clientAt(ios[0]);
        await ios[0].close();
        await channels[0].close();
        ios[1].emit('value', 'before D');
        const io = simulatedServer(await joinAsD(sim, channels));
        ios[1].emit('value', 'after D');
        await client.connect(io);
        await sim.sleep(SETTLE_MS);
        expect([client.recovered, client.values]).to.eql([true, ['before D', 'after D']]);
      }),
    );

    it(
      'whose last event is no longer kept, but not one whose missed events are not',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim, { maxRecoveryBytes: 10_000 });
        const [quiet, late] = await Promise.all([ios[0], ios[0]].map(clientAt));
        await late.client.drop();
        ios[1].to(late.socket.id).emit('value', 'evicted');
        for (let count = 0; count < 100; count++) ios[1].to('blue').emit('value', count);
        await sim.sleep(SETTLE_MS);
        await quiet.client.drop();
        for (const { client } of [quiet, late]) await client.connect(ios[2]);
        expect([quiet.client.recovered, late.client.recovered]).to.eql([true, false]);
      }),
    );

    it(
      'without the events of a room from before it joined',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim);
        const { client, socket } = await clientAt(ios[0]);
        ios[0].to('blue').emit('value', 'before');
        socket.join('blue');
        client.isReachable = false;
        ios[0].to('blue').emit('value', 'after');
        await client.drop();
        await client.connect(ios[1]);
        expect([client.recovered, client.values]).to.eql([true, ['after']]);
      }),
    );
  });

  describe('tells a client that it has not recovered', () => {
    const losses = {
      'an event of a room that it then left': (io, socket) => [
        io.to('red').emit('value'),
        socket.leave('red'),
      ],
      'a local event': (io) => io.local.emit('value'),
    };
    for (const [what, emit] of Object.entries(losses)) {
      it(
        `if it lost ${what}`,
        scenario(async (sim) => {
          const { ios } = await threeServers(sim);
          const { client, socket } = await clientAt(ios[0]);
          client.isReachable = false;
          emit(ios[0], socket);
          await client.connect(ios[1]);
          expect(client.recovered).to.equal(false);
        }),
      );
    }

    it(
      'if it lost a local event, and had one from another server before',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim);
        const { client } = await clientAt(ios[0]);
        for (const io of ios) io.to('nobody').emit('value');
        await sim.sleep(SETTLE_MS);
        ios[0].local.emit('value', 'from A');
        await client.connect(ios[1]);
        expect(client.recovered).to.equal(true);
        client.isReachable = false;
        ios[1].local.emit('value', 'from B');
        await client.connect(ios[2]);
        expect(client.recovered).to.equal(false);
      }),
    );

    it(
      'if it takes a volatile string for its offset, and had the same one in an earlier session',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim);
        const { client } = await clientAt(ios[0]);
        ios[0].volatile.emit('typing', 'ann');
        await client.connect(ios[1]);
        ios[1].emit('value', 'once');
        ios[1].volatile.emit('typing', 'ann');
        await client.connect(ios[2]);
        expect([client.recovered, client.values]).to.eql([false, ['ann', 'once', 'ann']]);
      }),
    );

    it(
      'if it lost an event while the channel was connecting',
      scenario(async (sim) => {
        const channel = await sim.open('tcp', { name: 'A' });
        const io = simulatedServer(channel);
        const client = new SimulatedClient();
        await client.connect(io);
        const connected = channel.connect();
        io.emit('value', 1);
        client.isReachable = false;
        io.emit('value', 2);
        await connected;
        await client.connect(io);
        expect(client.recovered).to.equal(false);
      }),
    );

    it(
      'if its server crashed, even though it saved a session earlier',
      scenario(async (sim) => {
        const { channels, ios } = await threeServers(sim);
        const { client } = await clientAt(ios[0]);
        await client.drop();
        (await client.connect(ios[1])).join('blue');
        expect(client.recovered).to.equal(true);
        sim.crash(channels[1]);
        await client.connect(ios[2]);
        expect(client.recovered).to.equal(false);
      }),
    );

    it(
      'if newer sessions have pushed its own out',
      scenario(async (sim) => {
        const { ios } = await threeServers(sim, { maxRecoveryBytes: 10_000 });
        const peers = await Promise.all([ios[0], ios[0]].map(clientAt));
        for (const { client, socket } of peers) {
          socket.data = 'x'.repeat(6000);
          await client.drop();
        }
        for (const { client } of peers) await client.connect(ios[1]);
        expect(peers.map(({ client }) => client.recovered)).to.eql([false, true]);
      }),
    );
  });

  it(
    'recovers every client that moves, with no gap or repeat, while members stall',
    scenario(async (sim) => {
      const { recovered, fresh } = await roamDuring(sim, ['stall']);
      expect(recovered).to.be.above(10);
      expect(fresh).to.equal(0);
    }),
  );

  it(
    'leaves no gap or repeat in a session, while members also part and restart',
    scenario(async (sim) => {
      const { recovered } = await roamDuring(sim, ['restart', 'stall', 'isolate']);
      expect(recovered).to.be.above(0);
    }),
  );
});
