import { expect } from 'chai';
import {
  Channel,
  Client,
  Counter,
  defineBlock,
  Election,
  Lock,
  ReplicatedMap,
  Schedule,
  Semaphore,
} from '../../lib/index.js';
import { addressesOf, clientOf, hold } from '../support/clients.js';
import {
  counterAt,
  describeOnBoth,
  increment,
  protocol,
  quietCluster,
  snapshotting,
} from '../support/consensus.js';
import { start } from '../support/elastic.js';
import { setRoundTrip } from '../support/networks.js';
import { logged, recorded, rejection, simulated, tracked } from '../support/sim.js';

const SECRET = 'the secret of this cluster';

class Notes {
  all = [];
  apply(note, { emit }) {
    if (note === 'bad') throw new Error('Not that one.');
    emit(note);
    return this.all.push(note);
  }
  query() {
    return this.all;
  }
  snapshot() {
    return this.all;
  }
  restore(all) {
    this.all = all;
  }
}
const machines = { notes: () => new Notes() };

describeOnBoth('A client', () => {
  it(
    'uses every block, and is no member',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, protocol.stack, undefined, { machines });
      const client = await clientOf(sim, [channels[1]]);
      const [map, notes] = [new ReplicatedMap(client, 'm'), client.machine('notes')];
      const events = recorded(notes, 'event');
      expect(await new Counter(client, 'c').add(2)).to.equal(2);
      await map.set('big', 'é'.repeat(2_000_000));
      expect((await map.get('big')).length).to.equal(2_000_000);
      expect([await map.has('no'), await map.get('no', { local: true })]).to.eql([false, undefined]);
      expect(await notes.submit('one')).to.equal(1);
      await channels[0].machine('notes').submit('two');
      expect(await rejection(notes.submit('bad'))).to.include({ code: 'REJECTED', message: 'Not that one.' });
      expect([await notes.query(), events]).to.eql([
        ['one', 'two'],
        ['one', 'two'],
      ]);
      expect(await new Semaphore(client, 's', { permits: 2 }).run(({ token }) => typeof token)).to.equal(
        'bigint',
      );

      const [stop, due] = [new AbortController(), []];
      const running = new Schedule(client, 'tick', '* * * * * *').run(({ dueAt }) => due.push(+dueAt), {
        signal: stop.signal,
      });
      await sim.until(() => due.length === 2);
      stop.abort();
      await running;
      expect(due[1] - due[0]).to.equal(1000);
      expect(channels[0].view.members).to.have.length(3);
      await client.close();
      expect(sim.handles('X')).to.equal(0);
    }),
  );

  for (const [what, harm] of [
    ['its member is killed', (sim, [, member]) => sim.crash(member)],
    ['its member freezes', (sim, [, member]) => sim.stall(member, 60_000)],
    ['its member loses the others', (sim, [a, member, c]) => sim.partition([member], [a, c])],
    ['the answers of its member are lost', (sim, [, member]) => sim.cut(member, 'X')],
    ['its member closes', (sim, [, member]) => void member.close()],
    ['the leader is killed', (sim, [leader]) => sim.crash(leader)],
  ]) {
    it(
      `keeps its session and lock, and applies each call once and in order, when ${what}`,
      simulated(async (sim) => {
        const channels = await quietCluster(sim);
        const client = await clientOf(sim, [channels[1]]);
        const held = hold(client);
        await sim.until(() => held.grant);
        const sessions = recorded(client, 'session');
        const calls = [];
        for (let step = 0; step < 200; step++) {
          if (step === 100) harm(sim, channels);
          calls.push(counterAt(client).add(1));
          await sim.sleep(0.1);
        }
        const began = sim.now;
        expect(await Promise.all(calls)).to.eql(calls.map((_, place) => place + 1));
        expect(sim.now - began).to.be.below(5000);
        await sim.sleep(12_000);
        expect([sessions, held.grant.signal.aborted]).to.eql([[], false]);
      }),
    );
  }

  it(
    'runs each read between the writes around it, also while its member closes',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const counter = counterAt(await clientOf(sim, [channels[1]]));
      const calls = [];
      for (let step = 0; step < 100; step++) {
        if (step === 50) void channels[1].close();
        calls.push(counter.add(1), counter.get());
        await sim.sleep(0.1);
      }
      expect(await Promise.all(calls)).to.eql(calls.map((_, place) => (place >> 1) + 1));
    }),
  );

  it(
    'learns outcomes and a grant that its member has only from a snapshot',
    simulated(async (sim) => {
      const [leader, member] = await quietCluster(sim, snapshotting());
      const client = await clientOf(sim, [member]);
      const first = hold(leader);
      await sim.until(() => first.grant);
      const next = hold(client);
      await sim.sleep(100);
      sim.cut(leader, member);
      sim.cut(
        sim.channel(leader.status().voters.find((name) => ![leader.name, member.name].includes(name))),
        member,
      );
      const added = new Counter(client, 'own').add(5);
      first.letGo();
      await increment(leader, 200);
      sim.heal();
      expect(await added).to.equal(5);
      await sim.until(() => next.grant, { timeout: 5000 });
      expect(next.grant.token > first.grant.token).to.be.true;
    }),
  );

  it(
    'loses its lock before another gets it when it is cut off, and comes back with a new session',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const client = await clientOf(sim, channels, { sessionTimeout: 3000 });
      const sessions = recorded(client, 'session');
      const held = hold(client);
      await new ReplicatedMap(client, 'm').set('here', 1, { ephemeral: true });
      sim.isolate('X');
      const inFlight = tracked(counterAt(client).add(1, { timeout: Infinity }));
      expect(await new Lock(channels[0], 'l').run(() => held.grant.signal.aborted)).to.be.true;
      expect(await new ReplicatedMap(channels[0], 'm').has('here')).to.be.false;
      const unserved = await rejection(counterAt(client).add(1, { timeout: 3000 }));
      expect(unserved.code).to.equal('TIMEOUT');
      expect(unserved.message).to.include('It was silent');
      sim.heal();
      expect(await counterAt(client).get()).to.equal(0);
      expect(await counterAt(client).add(1)).to.equal(1);
      expect([held.run.error.code, inFlight.error.code]).to.eql(['LOCK_LOST', 'OUTCOME_UNKNOWN']);
      expect(sessions.map((session) => typeof session)).to.eql(['undefined', 'number']);
    }),
  );
});

describe('A client', () => {
  it(
    'frees its locks at once by a close, after their work has ended',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const client = await clientOf(sim, channels);
      let isWorking = false;
      const work = async () => {
        isWorking = true;
        await sim.sleep(500);
        isWorking = false;
      };
      void new Lock(client, 'l').run(work).catch(() => undefined);
      await sim.until(() => isWorking);
      const last = counterAt(client).add(1);
      const closing = client.close();
      expect(await new Lock(channels[0], 'l').run(() => isWorking, { timeout: 700 })).to.be.false;
      await closing;
      expect(await last).to.equal(1);
      expect(await rejection(counterAt(client).get())).to.include({ code: 'CLOSED' });
    }),
  );

  it(
    'follows an election, also across a change that it was away for',
    simulated(async (sim) => {
      const channels = await quietCluster(sim);
      const [client, other] = [await clientOf(sim, channels), await clientOf(sim, channels, { name: 'Y' })];
      const heard = recorded(new Election(client, 'chief'), 'change');
      const resign = new AbortController();
      void new Election(other, 'chief').lead(() => undefined, { signal: resign.signal });
      await sim.until(() => heard.length === 1);
      void new Election(channels[0], 'chief').lead(() => undefined);
      sim.isolate('X');
      resign.abort();
      await sim.sleep(4000);
      sim.heal();
      await sim.until(() => heard.length === 2);
      expect(heard).to.eql(['Y', channels[0].name]);
    }),
  );

  it(
    "has a session that a user's block sees",
    simulated(async (sim) => {
      const present = defineBlock({
        name: 'present',
        machine: () => ({
          sessions: [],
          apply(_, { session }) {
            return this.sessions.push(session);
          },
          sessionEnded({ session }) {
            this.sessions = this.sessions.filter((other) => other !== session);
          },
          query() {
            return this.sessions;
          },
          snapshot() {
            return this.sessions;
          },
          restore(sessions) {
            this.sessions = sessions;
          },
        }),
      });
      const channels = await quietCluster(sim, 'raft', undefined, { blocks: [present] });
      const handle = (await clientOf(sim, channels)).block(present);
      await handle.submit(null);
      expect(await channels[0].block(present).query()).to.eql([handle.session.id]);
      sim.crash('X');
      await sim.sleep(11_000);
      expect(await channels[0].block(present).query()).to.eql([]);
    }),
  );

  it(
    'goes on among elastic workers that it was never given, and is told when their state is gone',
    simulated(async (sim) => {
      const [a, b] = await start(sim, 'AB');
      const client = await clientOf(sim, [a]);
      const recoveries = recorded(client, 'recovered');
      await counterAt(client).add(1);
      await a.close();
      expect(await counterAt(client).add(1)).to.equal(2);
      await b.close();
      await start(sim, 'CD');
      expect(await counterAt(client).get()).to.equal(0);
      expect(recoveries).to.eql([{ keptUntil: 0 }]);
    }),
  );

  for (const [how, end] of [
    ['closes', (_, member) => member.close()],
    ['crashes', (sim) => sim.crash('A')],
  ]) {
    it(
      `follows a worker that has only just joined when its own member ${how}`,
      simulated(async (sim) => {
        const [a] = await start(sim, 'A');
        const client = await clientOf(sim, [a]);
        const [b] = await start(sim, 'B');
        await counterAt(b).add(1);
        expect(await counterAt(client).get()).to.equal(1);
        await end(sim, a);
        expect(await counterAt(client).add(1)).to.equal(2);
      }),
    );
  }

  it(
    'connects over a round trip of 2 s, and then stays with its member',
    simulated(
      async (sim) => {
        const channels = await quietCluster(sim);
        setRoundTrip(sim, 2000);
        await sim.sleep(30_000);
        const client = await clientOf(sim, channels, { timeout: 30_000 });
        const { member } = client.status();
        for (let second = 0; second < 70; second++) {
          await sim.sleep(1000);
          expect(client.status().member).to.equal(member);
        }
        expect(await counterAt(client).add(1)).to.equal(1);
      },
      { runs: 1 },
    ),
  );

  it(
    'finds the one of several secrets that the members have',
    simulated(
      async (sim) => {
        const channels = await quietCluster(sim, 'raft', undefined, { properties: { secret: SECRET } });
        const client = await clientOf(sim, channels, { secret: ['the secret that comes next', SECRET] });
        expect(await counterAt(client).add(1)).to.equal(1);
        for (const [secret, cause] of [
          ['not the secret of this cluster', 'Its secret differs'],
          [undefined, 'If it has a secret or certificates'],
        ]) {
          const error = await rejection(clientOf(sim, channels, { name: 'Y', secret }));
          expect(error.code).to.equal('NOT_CONNECTED');
          expect(error.message).to.include(cause);
        }
      },
      { runs: 1 },
    ),
  );

  it(
    'says why nobody serves, founds nothing, and leaves nothing behind',
    simulated(async (sim) => {
      const why = async (addresses, options = {}) => {
        const began = sim.now;
        const error = await rejection(
          sim.start('X', (env) => Client.connect(addresses, { ...options, env })),
        );
        expect([error.code, sim.handles('X')]).to.eql(['NOT_CONNECTED', 0]);
        return { message: error.message, tookMs: sim.now - began };
      };
      const nobody = await why('127.0.0.1:7800,127.0.0.1:7801');
      expect(nobody.message)
        .to.match(/7800: Nothing listens there/)
        .and.match(/7801: Nothing listens there/);
      expect(nobody.tookMs).to.be.below(100);

      const channels = await quietCluster(sim);
      const addresses = addressesOf(channels);
      expect((await why(addresses, { cluster: 'shop' })).message).to.include(
        'in cluster "quorate", and not in "shop"',
      );
      for (const channel of channels.slice(1)) sim.crash(channel);
      await sim.sleep(3000);
      expect((await why(addresses, { timeout: 2000 })).message).to.include('There is no leader');

      const plain = await sim.open('tcp', { name: 'P' });
      await plain.connect('plain');
      expect((await why(addressesOf([plain]), { timeout: 500 })).message).to.include('no REPLICA');
    }),
  );

  it(
    'refuses what only a member can do, and a machine that the members lack',
    simulated(async (sim) => {
      const channels = await quietCluster(sim, 'raft', undefined, { machines });
      const client = await clientOf(sim, channels);
      const map = new ReplicatedMap(client, 'm');
      expect(() => map.peek('k')).to.throw('only a member has');
      expect(() => map.on('change', () => undefined)).to.throw('watch()');
      for (const call of [client.machine('note').submit(1), client.machine('note').query(1)])
        expect((await rejection(call)).message).to.include('Did you mean "notes"?');
      expect(await counterAt(client).add(1)).to.equal(1);
      expect(logged(sim)).not.to.include('stopped');
    }),
  );

  it('refuses bad arguments by name', async () => {
    for (const [addresses, options, cause] of [
      ['db1', {}, "such as 'db1:7800,db2:7800'"],
      [[], {}, 'addresses of members'],
      [await Channel.open('local'), {}, 'addresses of members'],
      ['127.0.0.1:1', { secrets: SECRET }, 'Did you mean "secret"?'],
      ['127.0.0.1:1', { secret: 'short' }, '16 or more characters'],
      ['127.0.0.1:1', { tls: { cert: 'a' } }, 'three PEM files'],
      ['127.0.0.1:1', { sessionTimeout: 10 }, 'from 1000'],
    ]) {
      const error = await rejection(Client.connect(addresses, options));
      expect(error.code).to.equal('BAD_ARGUMENT');
      expect(error.message).to.include(cause);
    }
  });
});
