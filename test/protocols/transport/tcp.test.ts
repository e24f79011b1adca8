import { expect } from 'chai';
import { defineLayer } from '../../../lib/index.js';
import { join, logged, namesIn, oneView, rejection, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

/** Two members that do not know of each other, with a way to send straight to the transport. */
async function outsiders(sim) {
  const stacks = {};
  const received = { A: [], B: [] };
  const notices = [];
  const raw = defineLayer({ name: 'RAW', header: { note: { text: 'string' } } }, (stack) => {
    stacks[stack.name] = stack;
    return { up: (_, { text }) => received[stack.name].push(text), notice: ({ type }) => notices.push(type) };
  });
  const stack = withLayer(stackWith('tcp', { MERGE: null }), 'TCP', { protocol: 'RAW' });
  for (const name of ['A', 'B'])
    await join(sim, stack, name, { layers: [raw], properties: { hosts: '127.0.0.1:1' } });
  // Until the timers of the start have run out.
  await sim.sleep(6000);
  const send = (from, to, text) => stacks[from].send(stacks[to].self, 'urgent', { type: 'note', text });
  return { send, received, notices };
}

describe('TCP', () => {
  it(
    'reports a peer that keeps hanging up, but not one that does so for the moment of its death',
    simulated(async (sim) => {
      const a = await join(sim, 'tcp', 'A', { properties: { hosts: '127.0.0.1:1' } });
      const address = { host: '127.0.0.1', port: 9000 };
      const hangUp = (socket) => (socket.close(), { data() {}, drain() {}, closed() {} });
      await sim.start('other', (env) => env.network.listen(address, hangUp));
      const askFor = async (durationMs) => {
        for (const endsAt = sim.now + durationMs; sim.now < endsAt; await sim.sleep(20))
          a.service('discovery').ask(address);
      };
      await askFor(200);
      expect(logged(sim)).to.not.include('hangs up');
      await askFor(1000);
      expect(logged(sim)).to.include('hangs up without a greeting');
    }),
  );

  it(
    'keeps one connection and every message when two members dial each other at once',
    simulated(
      async (sim) => {
        const { send, received, notices } = await outsiders(sim);
        const idle = [sim.handles('A'), sim.handles('B')];
        sim.network.delayMs = [0.1, 5];
        const texts = ['1', '2', '3', '4', '5', '6'];
        for (const text of texts) {
          send('A', 'B', text);
          send('B', 'A', text);
          if (text > '2') await sim.sleep(sim.random.fraction() * 6);
        }
        await sim.sleep(30_000);
        expect(received).to.eql({ A: texts, B: texts });
        expect([sim.handles('A'), sim.handles('B')]).to.eql(idle.map((handles) => handles + 1));
        expect(notices).to.eql([]);
      },
      { runs: 60 },
    ),
  );

  it(
    'makes a connection anew after a long partition',
    simulated(async (sim) => {
      const { send, received } = await outsiders(sim);
      send('A', 'B', 'before');
      await sim.sleep(100);
      sim.isolate('A');
      await sim.sleep(30_000);
      sim.heal();
      send('A', 'B', 'after');
      await sim.sleep(100);
      expect(received.B).to.eql(['before', 'after']);
    }),
  );

  it(
    'keeps clusters apart that share the default ports, and says so to one that lists the other',
    simulated(async (sim) => {
      const [a, b, other] = await Promise.all(['A', 'B', 'X'].map((name) => sim.open('tcp', { name })));
      await Promise.all([a.connect('orders'), b.connect('orders'), other.connect('billing')]);
      await sim.sleep(10_000);
      expect([a, b, other].map(namesIn)).to.eql([['A', 'B'], ['A', 'B'], ['X']]);
      const isSaid = () =>
        sim.logs.some(({ message }) => message.includes('X, which is in cluster "billing"'));
      expect(isSaid()).to.be.false;
      await join(sim, 'tcp', 'L', { properties: { hosts: `127.0.0.1:${other.status().self.address.port}` } });
      expect(isSaid()).to.be.true;
    }),
  );

  it(
    'works beyond loopback only with allow_insecure',
    simulated(async (sim) => {
      const hosts = ['A', 'B'].map((name) => `${sim.ipOf(name)}:7800`);
      const on = (name, more) =>
        join(sim, 'tcp', name, { properties: { bind_addr: sim.ipOf(name), hosts, ...more } });
      const error = await rejection(on('A'));
      expect(error.code).to.equal('INSECURE_BIND');
      expect(error.message).to.include('allow_insecure');
      await oneView(sim, [await on('A', { allow_insecure: true }), await on('B', { allow_insecure: true })]);
    }),
  );

  const refusals = {
    'a loopback bind with a remote host': [
      { hosts: '10.9.9.9:7800' },
      'BAD_OPTION',
      /10\.9\.9\.9:7800.*bind_addr/,
    ],
    'a loopback bind with a name for a remote host': [
      { hosts: 'db:7800' },
      'BAD_OPTION',
      /db:7800.*bind_addr/,
    ],
    'a wildcard that others would have to dial': [
      { bind_addr: '0.0.0.0', allow_insecure: true },
      'BAD_OPTION',
      /external_addr/,
    ],
    "another machine's address": [
      { bind_addr: '10.9.9.9', allow_insecure: true },
      'BIND_FAILED',
      /not an address of this machine/,
    ],
    'a name that does not resolve': [{ bind_addr: 'nowhere' }, 'BIND_FAILED', /does not resolve/],
    'a port that is taken': [{ bind_port: 7800 }, 'BIND_FAILED', /port 7800.*bind_port/],
  };
  for (const [what, [properties, code, message]] of Object.entries(refusals)) {
    it(
      `refuses ${what}, and holds nothing afterwards`,
      simulated(
        async (sim) => {
          sim.dns.set('db', ['10.9.9.9']);
          await join(sim, 'tcp', 'A');
          const error = await rejection(join(sim, 'raft', 'B', { properties }));
          expect(error.code).to.equal(code);
          expect(error.message).to.match(message);
          expect(sim.handles('B')).to.equal(0);
        },
        { runs: 1, errors: message },
      ),
    );
  }
});
