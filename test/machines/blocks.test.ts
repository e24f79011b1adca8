import { expect } from 'chai';
import { Counter, defineBlock } from '../../lib/index.js';
import { simulate } from '../../lib/simulation/index.js';
import { describeOnBoth, protocol, snapshotting } from '../support/consensus.js';
import { join, leaderFirst, logged, recorded, rejection, simulated, tracked } from '../support/sim.js';

class Reservations {
  all = [];

  apply({ seat, ttl }, { session, expiryTime }) {
    if (this.all.some((one) => one.seat === seat)) throw new Error('taken');
    this.all.push({ seat, session, until: ttl ? expiryTime + ttl : null });
    return session;
  }

  query = () => this.all.map(({ seat }) => seat);
  dueAt = () => Math.min(...this.all.map(({ until }) => until ?? Infinity));
  advance = (context) => this.free(({ until }) => until !== null && until <= context.expiryTime, context);
  sessionEnded = (context) => this.free(({ session }) => session === context.session, context);
  snapshot = () => this.all;
  restore = (all) => (this.all = all);

  free(hasEnded, { emit }) {
    for (const { seat } of this.all.filter(hasEnded)) emit(seat);
    this.all = this.all.filter((one) => !hasEnded(one));
  }
}

const blockOf = (overrides) =>
  defineBlock({ name: 'seats', machine: () => Object.assign(new Reservations(), overrides) });
const seats = blockOf({});
const once = (scenario, options = {}) => simulated(scenario, { runs: 1, ...options });
const untilAborted = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));

async function clusterWith(sim, block, stack = protocol.stack) {
  const channels = await leaderFirst(sim, await sim.cluster(stack, undefined, { blocks: [block] }));
  return { channels, handles: channels.map((channel) => channel.block(block)) };
}

describeOnBoth("a user's block", () => {
  it(
    'has its timer fire with no further command, and not early, although the leader has crashed',
    simulated(async (sim) => {
      const { channels, handles } = await clusterWith(sim, seats);
      const events = handles.slice(1).map((handle) => recorded(handle, 'event'));
      await handles[1].submit({ seat: '1A', ttl: 20_000 });
      sim.crash(channels[0]);
      await sim.sleep(19_000);
      expect(events).to.eql([[], []]);
      await sim.sleep(2000);
      expect(events).to.eql([['1A'], ['1A']]);
      expect(await handles[2].query()).to.eql([]);
    }),
  );

  it(
    'learns of the end of a session only after the work under its lease has been told to stop',
    simulated(async (sim) => {
      const { channels, handles } = await clusterWith(sim, seats);
      const order = [];
      handles[0].on('event', (seat) => order.push(`${seat} is free`));
      const work = handles[1].session.withLease(async (lease) => {
        expect(await handles[1].submit({ seat: '1A' })).to.equal(lease.session);
        await sim.sleep(30_000);
        expect(lease.signal.aborted).to.equal(false);
        sim.isolate(channels[1]);
        await untilAborted(lease);
        order.push('aborted');
      });
      expect((await rejection(work)).code).to.equal('LOCK_LOST');
      await sim.until(() => order.length === 2);
      expect(order).to.eql(['aborted', '1A is free']);

      const { session } = handles[1];
      const old = session.id;
      expect(session.leaseRemainingMs).to.equal(0);
      expect((await rejection(session.withLease(expect.fail, { timeout: 500 }))).code).to.equal('TIMEOUT');
      const next = session.withLease((lease) => lease.session);
      sim.heal();
      expect(await next).to.be.above(old);
    }),
  );

  it(
    'keeps its timers and sessions through snapshots and a restart of all, and tells of a catch-up by snapshot',
    simulated(async (sim) => {
      const { channels, handles } = await clusterWith(sim, seats, snapshotting());
      await handles[0].submit({ seat: 'timed', ttl: 31_000 });
      await handles[0].submit({ seat: 'kept' });
      const restored = recorded(handles[2], 'restored');
      sim.isolate(channels[2]);
      await sim.sleep(30_000);
      for (let seat = 0; seat < 500; seat++) await new Counter(channels[0], 'filler').add(1);
      await sim.sleep(1500);
      sim.heal();
      expect(await handles[2].query()).to.eql(['kept']);
      expect(restored).to.have.length(1);

      for (const channel of channels) sim.crash(channel);
      const again = await Promise.all(channels.map((channel) => sim.restart(channel)));
      await sim.sleep(15_000);
      for (const channel of again) expect(await channel.block(seats).query()).to.eql([]);
    }),
  );
});

describe('defineBlock', () => {
  it(
    'makes an orderly close wait for the work under a lease',
    once(async (sim) => {
      const { channels, handles } = await clusterWith(sim, seats, 'elastic');
      const order = [];
      handles[0].on('event', () => order.push('free'));
      await handles[1].submit({ seat: '1A' });
      const work = tracked(
        handles[1].session.withLease(async (lease) => {
          await untilAborted(lease);
          await sim.sleep(2000);
          order.push('ended');
        }),
      );
      await sim.sleep(100);
      await channels[1].close();
      await sim.sleep(100);
      expect([order, work.error.code]).to.eql([['ended', 'free'], 'CLOSED']);
      expect(sim.handles(channels[1])).to.equal(0);
    }),
  );

  it(
    'closes although a resource throws',
    once(async (sim) => {
      const { channels, handles } = await clusterWith(sim, seats, 'elastic');
      handles[1].session.resources.add({ leaseChanged() {}, evict: () => expect.fail('A bug') });
      const beganAt = sim.now;
      await channels[1].close();
      expect(sim.now - beganAt).to.be.below(2000);
    }),
  );

  const fail = () => {
    throw new Error('A bug');
  };
  const faults = {
    advance: { advance: fail },
    sessionEnded: { sessionEnded: fail },
    dueAt: { dueAt: () => new Date(0) },
  };
  for (const [hook, overrides] of Object.entries(faults))
    it(
      `logs a fault in ${hook} once, and the cluster goes on`,
      once(
        async (sim) => {
          const { channels, handles } = await clusterWith(sim, blockOf(overrides), 'raft');
          await handles[1].submit({ seat: '1A', ttl: 100 });
          await sim.sleep(1000);
          await channels[1].close();
          await sim.sleep(10_000);
          expect(await new Counter(channels[2], 'alive').add(1)).to.equal(1);
          expect(channels[0].status().commitIndex).to.be.below(1000);
          const lines = sim.logs.filter(
            ({ level, fields }) => level === 'error' && fields.member === channels[0].name,
          );
          expect(lines).to.have.length(1);
          expect(logged(sim)).to.include(`Machine "seats" failed in ${hook}`);
        },
        { errors: /failed in/ },
      ),
    );

  it('passes the checks of the simulator if a command is refused after a hook, and fails them if a hook differs between members', async () => {
    const scenario = (block) => async (sim) => {
      const { handles } = await clusterWith(sim, block, 'raft');
      await handles[0].submit({ seat: 'kept' });
      await handles[0].submit({ seat: 'timed', ttl: 10 });
      await sim.sleep(100);
      await rejection(handles[0].submit({ seat: 'kept' }));
    };
    await simulate({ seed: 1 }, scenario(seats));
    let calls = 0;
    const differing = blockOf({
      advance() {
        this.all = [{ seat: 'kept', calls: calls++ }];
      },
    });
    expect((await rejection(simulate({ seed: 1 }, scenario(differing)))).code).to.equal('DIVERGED');
  });

  it(
    'gets hooks in a rolling deploy, from the version that has them',
    simulated(async (sim) => {
      const before = blockOf({ dueAt: undefined, advance: undefined, sessionEnded: undefined });
      const after = blockOf({
        version: 2,
        dueAt({ version }) {
          return version >= 2 ? Math.min(...this.all.map(({ until }) => until ?? Infinity)) : undefined;
        },
        sessionEnded: undefined,
      });
      const channels = await sim.cluster('elastic', undefined, { blocks: [before] });
      await channels[0].block(before).submit({ seat: '1A', ttl: 10 });
      const seen = [];
      for (const { name } of channels) {
        await sim.channel(name).close();
        const channel = await join(sim, 'elastic', name, { blocks: [after] });
        await sim.sleep(3000);
        seen.push(await channel.block(after).query());
      }
      expect(seen).to.eql([['1A'], ['1A'], []]);
    }),
  );

  it(
    'drops its old state before it restores a snapshot',
    once(async (sim) => {
      const made = [];
      const hosted = [];
      const block = blockOf({
        restore(all) {
          hosted.push(made[0]?.service('replication').local('seats').snapshot(1).next().value.toString());
          this.all = all;
        },
      });
      const { channels, handles } = await clusterWith(sim, block, snapshotting());
      await handles[0].submit({ seat: 'old' });
      await handles[2].query();
      made.push(channels[2]);
      sim.isolate(channels[2]);
      await sim.sleep(30_000);
      for (let count = 0; count < 500; count++) await new Counter(channels[0], 'filler').add(1);
      sim.heal();
      expect(await handles[2].query()).to.eql(['old']);
      expect(hosted).to.eql(['[]']);
    }),
  );

  it(
    'leaves the methods of a plain machine alone, although they have the names of hooks',
    once(async (sim) => {
      const [a, b] = await sim.cluster('elastic', ['A', 'B'], {
        machines: { seats: () => new Reservations() },
      });
      await a.machine('seats').submit({ seat: '1A', ttl: 10 });
      await a.close();
      await sim.sleep(1000);
      expect(await b.machine('seats').query()).to.eql(['1A']);
    }),
  );

  it(
    'runs a binary machine, with its local copy and its events',
    once(async (sim) => {
      class Total {
        bytes = 0;
        apply = (command, { emit }) => (emit(command.length), (this.bytes += command.length));
        query = () => this.bytes;
        snapshot = () => [Buffer.from(String(this.bytes))];
        restore = (chunk) => (this.bytes = Number(chunk));
      }
      const total = defineBlock({ name: 'total', encoding: 'binary', machine: () => new Total() });
      const { handles } = await clusterWith(sim, total, 'raft');
      const events = [];
      handles[2].subscribe((event) => events.push(event));
      expect(await handles[0].submit(Buffer.from('abc'))).to.equal(3);
      expect(await handles[1].call('command', () => Buffer.from('de'), String)).to.equal('5');
      expect(await handles[2].query(Buffer.alloc(0))).to.equal(5);
      expect([handles[2].local().bytes, events]).to.eql([5, [3, 2]]);
      expect((await rejection(handles[0].submit('text'))).message).to.include('takes a Buffer');
    }),
  );

  it(
    'names the cause and the cure of each mistake',
    once(async (sim) => {
      const open = (options, stack = 'local') => sim.open(stack, { name: 'A', ...options });
      const machine = () => new Reservations();
      const channel = await open({ name: 'B', blocks: [seats, seats] });
      expect(channel.block(seats)).to.equal(channel.block(seats));
      const mistakes = [
        [() => defineBlock({ name: '', machine }), 'The name of a block'],
        [() => defineBlock({ name: 'a', machines: machine }), 'Did you mean "machine"'],
        [() => defineBlock({ name: 'a', machine, encoding: 'avro' }), '"json" or "binary"'],
        [() => open({ blocks: seats }), 'an array of what defineBlock returns'],
        [() => open({ blocks: [{ name: 'a', machine }] }), 'an array of what defineBlock returns'],
        [() => open({ machines: { seats } }), 'Pass it in "blocks"'],
        [() => open({ blocks: [defineBlock({ name: 'a', machine: Reservations })] }), 'makes a new machine'],
        [() => open({ blocks: [seats, blockOf({})] }), 'Two blocks or machines are named "seats"'],
        [() => open({ blocks: [seats], machines: { seats: machine } }), 'Two blocks or machines'],
        [() => open({ blocks: [defineBlock({ name: 'quorate.maps', machine })] }), 'Two blocks or machines'],
        [() => open({ blocks: [blockOf({ advance: undefined })] }), 'only one of dueAt and advance'],
        [() => open({ blocks: [blockOf({ async sessionEnded() {} })] }), 'async sessionEnded'],
        [() => open({ blocks: [seats] }, 'tcp'), 'no REPLICA layer'],
        [() => open({ blocks: [defineBlock({ name: 'quorate.mine', machine })] }), 'Rename block'],
        [
          () =>
            open({
              blocks: [
                defineBlock({
                  name: 'a',
                  encoding: 'binary',
                  machine: () => Object.assign(machine(), { snapshot: () => Buffer.of(1) }),
                }),
              ],
            }),
          'an array of Buffers',
        ],
        [async () => new Counter(await open({}, 'tcp'), 'a'), 'Counter needs replicated state'],
        [() => channel.block('seats'), 'takes what defineBlock returns'],
        [() => channel.block(Object.freeze({ ...seats })), 'a second copy of Quorate'],
        [() => channel.block(blockOf({})), 'Call defineBlock once'],
        [() => channel.block(defineBlock({ name: 'other', machine })), 'in "blocks"'],
        [() => channel.machine('seats'), 'pass its definition to channel.block'],
        [() => channel.block(seats).session.withLease(String), 'connect()'],
        [() => channel.block(seats).session.withLease(), 'takes a function'],
      ];
      for (const [mistake, advice] of mistakes)
        expect((await rejection((async () => mistake())())).message).to.include(advice);
    }),
  );
});
