import { expect } from 'chai';
import { deleteObject, ObjectService } from '../../lib/objects/index.js';
import { describeOnBoth, quietCluster, snapshotting } from '../support/consensus.js';
import { journal, Replicas, urlOf } from '../support/objects.js';
import { join, leaderFirst, simulated, tracked } from '../support/sim.js';

async function service(sim, options = {}, stack = undefined) {
  const channels = await quietCluster(sim, stack);
  const replicas = new Replicas(sim, options);
  for (const channel of channels) replicas.host(channel);
  await sim.sleep(100);
  const write = (member, handle, text, fields = {}) =>
    replicas.post(member, 'x/write', { handle, params: [text], ...fields });
  const texts = async (member, handle = 0) =>
    (await replicas.post(member, 'x/lines', { handle })).result.map(({ text }) => text);
  return { channels, replicas, write, texts };
}

describeOnBoth('an object service', () => {
  it(
    'gives every copy the first reply: in flight, later, and at any replica',
    simulated(async (sim) => {
      const { channels, replicas, texts } = await service(sim);
      const copies = () =>
        Promise.all(channels.map((at) => replicas.post(at, 'x/write', { handle: 0, params: ['one', 50] })));
      const replies = [...(await copies()), ...(await copies())];
      expect(replies[0]).to.include({ http: 200, status: 'OK', newHandle: 1 });
      expect(replies).to.eql(Array(6).fill(replies[0]));
      expect(await texts(channels[1], 1)).to.eql(['one']);
      expect(replicas.runs).to.eql(['one']);
    }),
  );

  it(
    'keeps the reply through a snapshot and a failover',
    simulated(async (sim) => {
      const { channels, replicas, write } = await service(sim, {}, snapshotting());
      const [leader, late, other] = channels;
      sim.crash(late);
      const first = await write(leader, 0, 'one');
      const failure = await replicas.post(leader, 'y/gamble', { handle: 0, params: ['?'] });
      await replicas.at(leader).retire('gone');
      for (let handle = 0; handle < 60; handle++) await write(leader, handle, 'filler', { clientId: 'bob' });
      const back = await sim.restart(late);
      replicas.host(back);
      await leader.transferLeadership(back.name);
      sim.crash(leader);
      await leaderFirst(sim, [back, other]);

      expect(sim.logs.some(({ message }) => /install/i.test(message))).to.equal(true);
      expect(await write(back, 0, 'one')).to.eql(first);
      expect(await replicas.post(back, 'y/gamble', { handle: 0, params: ['?'] })).to.eql(failure);
      expect(await write(back, 0, 'one', { clientId: 'gone' })).to.include({ http: 410 });
      expect(replicas.at(back).stats()).to.eql(replicas.at(other).stats());
    }),
  );

  it(
    'never runs an older copy, another request under a used handle, or a handle from the future',
    simulated(async (sim) => {
      const { channels, write, texts } = await service(sim);
      const [, at] = channels;
      await write(at, 0, 'one');
      await write(at, 1, 'two');
      await sim.sleep(100);
      const refused = [await write(at, 0, 'one'), await write(at, 1, 'other'), await write(at, 3, 'four')];
      expect(refused.map(({ http, error }) => `${http} ${error.code}`)).to.eql([
        '409 HANDLE_USED',
        '409 HANDLE_USED',
        '409 HANDLE_AHEAD',
      ]);
      expect(await texts(at, 2)).to.eql(['one', 'two']);
    }),
  );

  it(
    'changes nothing for a method that throws or for a read, and uses no handle',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim);
      const [, at] = channels;
      expect(await replicas.post(at, 'x/fail', { handle: 0 })).to.deep.include({
        http: 422,
        status: 'FAILED',
        error: { code: 'NO_FUNDS', message: 'no funds' },
        newHandle: 0,
        version: 0,
      });
      await replicas.post(at, 'x/scribble', { handle: 0 });
      expect(await write(at, 0, 'one')).to.include({ status: 'OK' });
      expect(await texts(at, 1)).to.eql(['one']);
    }),
  );

  it(
    'runs one update at a time for each object, and objects side by side',
    simulated(async (sim) => {
      const { channels, replicas } = await service(sim);
      const took = async (objects) => {
        const start = sim.now;
        const write = (objId, place) =>
          replicas.post(channels[place], `${objId}/write`, {
            clientId: `c${place}`,
            handle: 0,
            params: ['', 500],
          });
        await Promise.all(objects.map(write));
        return sim.now - start;
      };
      expect(await took(['p', 'q', 'r'])).to.be.within(500, 600);
      expect(await took(['s', 's', 's'])).to.be.within(1500, 1700);
      expect(replicas.runs).to.have.length(6);
    }),
  );

  it(
    'drops the outcome that a deposed leader computed on an older version',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim);
      const [leader, next] = channels;
      const slow = replicas.post(leader, 'x/write', { handle: 0, params: ['slow', 1000] });
      await sim.sleep(10);
      await leader.transferLeadership(next.name);
      await write(next, 0, 'quick', { clientId: 'bob' });
      expect(await slow).to.include({ status: 'OK', version: 2 });
      expect(await texts(next, 1)).to.eql(['quick', 'slow']);
    }),
  );

  it(
    'outside the majority, is unable and names the others; back inside, has the state before it serves',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim);
      const [leader, lone, other] = channels;
      sim.isolate(lone);
      await sim.sleep(3000);
      await write(leader, 0, 'one', { clientId: 'bob' });
      for (const reply of [
        await write(lone, 0, 'two'),
        await replicas.post(lone, 'x/lines', { handle: 0 }),
      ]) {
        expect(reply).to.include({ http: 503, status: 'UNABLE' });
        expect(reply.alternatives).to.have.members([urlOf(leader), urlOf(other)]);
      }
      sim.heal();
      await sim.until(() => lone.status().leader);
      expect(await texts(lone)).to.eql(['one']);
    }),
  );

  it(
    "never answers a read from before the caller's own update",
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim);
      const [leader, behind] = channels;
      await texts(behind);
      sim.isolate(behind);
      await write(leader, 0, 'one');
      expect(await replicas.post(behind, 'x/lines', { handle: 1 })).to.include({ status: 'UNABLE' });
    }),
  );

  it(
    'says UNKNOWN when the leader is cut off with the update, and settles it at the next copy',
    simulated(async (sim) => {
      const { channels, write, texts } = await service(sim);
      const [leader, other] = channels;
      await texts(leader);
      sim.isolate(leader);
      expect(await write(leader, 0, 'one')).to.include({ http: 504, status: 'UNKNOWN' });
      const settled = await write(other, 0, 'one');
      sim.heal();
      await sim.sleep(3000);
      expect(await write(leader, 0, 'one')).to.eql(settled);
      expect(await texts(leader, 1)).to.eql(['one']);
    }),
  );
});

describe('the table of an object service', () => {
  it(
    'refuses a new client while all others are recent, and then forgets the least recent',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim, { maxClients: 2 });
      const [, at] = channels;
      const first = await write(at, 0, 'one');
      await write(at, 0, 'two', { clientId: 'bob' });
      const { since } = await replicas.post(at, 'x/$handle', { clientId: 'eve' });
      expect((await write(at, 0, 'three', { clientId: 'eve', since })).error.code).to.equal('TABLE_FULL');
      expect(replicas.runs).to.eql(['one', 'two']);
      await sim.sleep(61_000);
      expect(await write(at, 0, 'one')).to.eql(first);
      await write(at, 1, 'again');

      expect(await write(at, 0, 'three', { clientId: 'eve', since })).to.include({ status: 'OK' });
      for (const member of channels)
        expect(await write(member, 0, 'two', { clientId: 'bob' })).to.nested.include({
          http: 409,
          'error.code': 'FORGOTTEN',
        });
      expect(await texts(at, 2)).to.eql(['one', 'two', 'again', 'three']);
    }),
  );

  it(
    'forgets nobody for a request without "since", and needs none from a client that it has not forgotten',
    simulated(
      async (sim) => {
        const { channels, replicas, write } = await service(sim, { maxClients: 2 });
        const [at] = channels;
        await write(at, 0, 'one', { clientId: 'bob' });
        await sim.sleep(61_000);
        await write(at, 0, 'two');
        expect((await write(at, 0, 'three', { clientId: 'eve' })).error.message).to.match(
          /maxClients.*"since"/,
        );
        expect(await write(at, 0, 'one', { clientId: 'bob' })).to.include({ status: 'OK' });

        await (await replicas.client('new', channels)).object('x').write('three');
        expect((await write(at, 0, 'one', { clientId: 'bob' })).error.code).to.equal('FORGOTTEN');
        expect(await replicas.post(at, 'y/write', { handle: 0, params: [''] })).to.include({ status: 'OK' });
      },
      { runs: 1 },
    ),
  );

  it(
    'fails a method that gives deleteObject anything but the object of its update',
    simulated(
      async (sim) => {
        const [reads, updates] = [{ whole: deleteObject }, { part: ({ lines }) => deleteObject(lines) }];
        const { channels, replicas } = await service(sim, { reads, updates });
        for (const method of ['whole', 'part'])
          expect((await replicas.post(channels[0], `x/${method}`, { handle: 0 })).error.message).to.match(
            /first parameter/,
          );
      },
      { runs: 1 },
    ),
  );

  it(
    'takes any number of clients that retire, and keeps only the latest of their ids',
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(sim, { maxClients: 2 });
        for (let count = 0; count < 12; count++) {
          const client = await replicas.client(`host${count}`, channels);
          await client.object('x').write(`${count}`);
          await client.retire();
          if (count > 5) await sim.sleep(61_000);
        }
        expect(replicas.runs).to.have.length(12);
        expect(replicas.at(channels[0]).stats()).to.eql({
          objects: 1,
          clients: 2,
          retired: 2,
          tableBytes: 0,
        });
      },
      { runs: 1 },
    ),
  );

  it(
    'lets a client that it has forgotten go on, even if that happens just after it gave the handle',
    simulated(
      async (sim) => {
        const { channels, replicas } = await service(sim, { maxClients: 1 });
        const visit = async (name) => (await replicas.client(name, channels)).object('x').write(name);
        let beforeWrite;
        async function carry(url, body) {
          const intrude = url.endsWith('write') ? beforeWrite : undefined;
          if (intrude) await intrude((beforeWrite = undefined));
          return replicas.deliver(url, body);
        }
        const object = (await replicas.client('regular', channels, { carry })).object('x');
        await object.write('one');
        await sim.sleep(61_000);
        await visit('first');
        await sim.sleep(61_000);
        await object.write('two');
        await sim.sleep(61_000);
        beforeWrite = async () => {
          const client = await replicas.client('second', channels);
          await client.object('x').write('second');
          await client.retire();
        };
        await object.write('three');
        expect((await object.lines()).map(({ text }) => text)).to.eql([
          'one',
          'first',
          'two',
          'second',
          'three',
        ]);
      },
      { runs: 1 },
    ),
  );

  it(
    'does not fill up with the replies of a busy client that creates and deletes objects',
    simulated(
      async (sim) => {
        const updates = { touch: () => {}, remove: (object) => deleteObject(object) };
        const { channels, replicas } = await service(sim, { updates, maxTableBytes: 2000 });
        const client = await replicas.client('busy', channels);
        for (let count = 0; count < 20; count++) {
          await client.object('hot').touch();
          await client.object(`order-${count}`).touch();
          await client.object(`order-${count}`).remove();
          await sim.sleep(10_000);
        }
        expect(replicas.at(channels[0]).stats()).to.include({ objects: 1, clients: 1 });
      },
      { runs: 1 },
    ),
  );

  it(
    'deletes an object once, and only if the method returns, and never lowers its version',
    simulated(async (sim) => {
      const updates = {
        ...journal(sim).updates,
        remove(object, throws) {
          deleteObject(object);
          if (throws) throw new Error('No.');
          return object.lines.length;
        },
      };
      const { channels, replicas, write, texts } = await service(sim, { updates });
      const [leader, at] = channels;
      const remove = (throws) => replicas.post(at, 'x/remove', { handle: 1, params: [throws] });
      await write(at, 0, 'one');
      expect(await remove(true)).to.include({ status: 'FAILED', version: 1 });
      const removed = await remove(false);
      expect(removed).to.include({ status: 'OK', result: 1, version: 2 });
      expect(await replicas.post(at, 'x/length', { handle: 2, version: 2 })).to.include({ result: 0 });
      expect(replicas.at(at).stats()).to.include({ objects: 0 });

      expect(await write(at, 0, 'two', { clientId: 'bob' })).to.include({ version: 3 });
      expect(await remove(false)).to.eql(removed);
      // An update that began before a delete runs again, on the initial object.
      const slow = replicas.post(leader, 'x/write', { handle: 2, params: ['three', 200] });
      await sim.sleep(100);
      expect([await replicas.at(at).delete('x'), await replicas.at(at).delete('x')]).to.eql([true, false]);
      expect(await slow).to.include({ version: 5 });
      expect(await texts(at, 3)).to.eql(['three']);
    }),
  );

  it(
    'makes room for replies when idle clients are retired',
    simulated(async (sim) => {
      const { channels, replicas, write } = await service(sim, { maxTableBytes: 300 });
      const [at] = channels;
      await write(at, 0, 'one');
      await sim.sleep(10_000);
      await write(at, 0, 'two', { clientId: 'bob' });
      expect(await write(at, 0, 'three', { clientId: 'eve' })).to.include({ http: 429 });
      expect(await replicas.at(at).retireIdle(5000)).to.equal(1);
      expect(await write(at, 0, 'three', { clientId: 'eve' })).to.include({ status: 'OK' });
      expect(await write(at, 1, 'four')).to.include({ http: 410 });
    }),
  );
});

describe('an object service', () => {
  it(
    'gives a worker that joins an elastic group the objects and the replies',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim, {}, 'elastic');
      const first = await write(channels[1], 0, 'one');
      const newcomer = await join(sim, 'elastic', 'D');
      replicas.host(newcomer);
      expect(await texts(newcomer)).to.eql(['one']);
      expect(await write(newcomer, 0, 'one')).to.eql(first);
    }),
  );

  it(
    'works where the leader does not host it',
    simulated(async (sim) => {
      const [, follower] = await quietCluster(sim);
      const replicas = new Replicas(sim);
      replicas.host(follower);
      expect(await replicas.post(follower, 'x/write', { handle: 0, params: ['one'] })).to.include({
        status: 'OK',
      });
    }),
  );

  it(
    'fails a method that never ends, and goes on with the object',
    simulated(async (sim) => {
      const { channels, replicas, write, texts } = await service(sim, { timeout: 1000 });
      const stuck = tracked(
        replicas.post(channels[0], 'x/write', { clientId: 'bob', handle: 0, params: ['', 5000] }),
      );
      await write(channels[0], 0, 'one');
      await sim.sleep(6000);
      expect(stuck.value.error.code).to.equal('TIMEOUT');
      expect(await texts(channels[0], 1)).to.eql(['one']);
    }),
  );

  it(
    'names what is wrong with a definition',
    simulated(async (sim) => {
      const [channel] = await sim.cluster('local', ['A']);
      for (const [name, change, message] of [
        ['a/b', {}, /step of its URL/],
        ['a', { initial: {} }, /"initial" must be a function/],
        ['a', { update: {} }, /updates/],
        ['a', { reads: { write() {} } }, /both a read and an update/],
        ['a', { reads: { $handle() {} } }, /are taken/],
        ['a', { url: 'localhost:8081' }, /like http:/],
      ])
        expect(() => new ObjectService(channel, name, { ...journal(sim), ...change })).to.throw(message);
    }),
  );

  it(
    'reports an update as done though its client is retired right behind it',
    simulated(async (sim) => {
      const retireSoon = () => void sim.sleep(0).then(() => replicas.at(channels[0]).retire('ada'));
      const { channels, replicas, write } = await service(sim, { updates: { write: retireSoon } });
      expect(await write(channels[0], 0, 'one')).to.include({ status: 'OK' });
    }),
  );

  it(
    'passes on whatever a method throws',
    simulated(async (sim) => {
      const thrown = [Object.assign(new Error(), { message: ['a'] }), Object.create(null), undefined, 'text'];
      const { channels, write } = await service(sim, {
        updates: { write: (_, place) => Promise.reject(thrown[place]) },
      });
      const replies = await Promise.all(thrown.map((_, place) => write(channels[1], 0, place)));
      expect(replies.map(({ error }) => error.message)).to.eql([
        "[ 'a' ]",
        '[Object: null prototype] {}',
        'undefined',
        'text',
      ]);
    }),
  );

  it(
    'leaves no timer behind a close while a method runs',
    simulated(async (sim) => {
      for (const graceful of [true, false]) {
        const [channel] = await sim.cluster('local', ['A']);
        const replicas = new Replicas(sim);
        replicas.host(channel);
        const reply = replicas.post(channel, 'x/write', { handle: 0, params: ['', 5000] });
        await sim.sleep(100);
        await channel.close({ graceful });
        expect(sim.handles(channel)).to.equal(0);
        expect(await reply).to.include({ status: 'UNKNOWN' });
      }
    }),
  );
});
