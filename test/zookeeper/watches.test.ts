import { expect } from 'chai';
import { AddWatchMode, CreateMode, Permission, Status } from '../../lib/zookeeper/protocol/codes.js';
import { describeOnBoth } from '../support/consensus.js';
import { simulated } from '../support/sim.js';
import {
  all,
  catchUpBySnapshot,
  create,
  ensemble,
  eventsOf,
  exists,
  get,
  remove,
  set,
  standalone,
  SYNC,
} from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });
const children = (path, fields = {}) => ({ op: 'getChildren', path, ...fields });
const WATCH = { watch: true };
const LONG = { timeoutMs: 40_000 };

describeOnBoth('ZooKeeper watches', () => {
  it(
    'are restored elsewhere in batches, and exactly the affected ones fire',
    once(async (sim) => {
      const [leader, first, second] = await ensemble(sim);
      const [writer, watcher] = [await leader.connect(LONG), await first.connect(LONG)];
      const paths = Array.from({ length: 3400 }, (_, number) => `/n${number}`);
      const absent = paths.map((path) => `${path}-absent`);
      await all(writer, [...paths.map((path) => create(path)), create('/n7/child')]);
      await all(watcher, [
        SYNC,
        ...paths.flatMap((path, place) => [
          get(path, WATCH),
          children(path, WATCH),
          exists(absent[place], WATCH),
        ]),
      ]);
      expect(await first.word('wchs')).to.include('Total watches:6800');
      watcher.close();
      await all(writer, [set('/n3333', 'changed'), remove('/n7/child')]);

      const back = await second.resume(watcher);
      for (let start = 0; start < paths.length; start += 1000) {
        const [data, exist] = [paths.slice(start, start + 1000), absent.slice(start, start + 1000)];
        await back.ok({ op: 'setWatches', relativeZxid: watcher.lastZxidSeen, data, exist, child: data });
      }
      expect(eventsOf(back)).to.eql(['childrenChanged /n7', 'dataChanged /n3333']);
      expect(await first.word('wchs')).to.include('Total watches:0');

      await all(writer, [set('/n5', 'one'), set('/n5', 'two'), set('/n3333', 'again'), create('/n9-absent')]);
      const [, read] = await all(back, [SYNC, get('/n5')]);
      expect(eventsOf(back).slice(2)).to.eql(['dataChanged /n5', 'created /n9-absent']);
      expect([read.data, back.arrivals.at(-1)]).to.eql(['two', read]);
    }),
  );

  it(
    'fire before any reply that shows their change, and after the reply that set them',
    simulated(async (sim) => {
      const [leader, follower] = await ensemble(sim);
      const [writer, watcher] = [await leader.connect(), await follower.connect()];
      await watcher.ok(create('/x'));
      const writing = (async () => {
        for (let count = 0; count < 100; count++) await writer.ok(set('/x', 'theirs'));
      })();
      for (let round = 0; round < 60; round++)
        await all(watcher, [get('/x', WATCH), ...(round % 3 ? [] : [set('/x', 'ours')]), get('/x')]);
      await writing;
      let watchedVersion;
      let reads = 0;
      for (const { op, stat } of watcher.arrivals.slice(1)) {
        if (op === 'event') expect(watchedVersion, 'An event came with no watch set').to.be.a('number');
        else expect(stat.version).to.equal(watchedVersion ?? stat.version);
        if (op === 'event') watchedVersion = undefined;
        else if (op === 'getData' && reads++ % 2 === 0) watchedVersion = stat.version;
      }
      expect(watcher.events.length).to.be.above(20);
    }),
  );

  it(
    'stay true across a snapshot install, on the same connection',
    once(async (sim) => {
      const [leader, behind] = await ensemble(sim, { tickTime: 10_000, snapCount: 5 });
      const [writer, doomed] = [await leader.connect(LONG), await behind.connect(LONG)];
      await all(
        writer,
        ['/same', '/set', '/gone', '/reborn', '/parent', '/tree', '/tree/a', '/tree/a/b', '/tree/c'].map(
          (path) => create(path),
        ),
      );
      const watcher = await behind.connect(LONG);
      await all(watcher, [
        ...['/same', '/set', '/gone', '/reborn', '/new'].map((path) => exists(path, WATCH)),
        children('/parent', WATCH),
        { op: 'addWatch', path: '/tree', mode: AddWatchMode.recursive },
      ]);
      await catchUpBySnapshot(sim, behind, writer, async () => {
        await (await leader.resume(doomed)).ok({ op: 'closeSession' });
        await all(writer, [
          ...[
            set('/set', '1'),
            remove('/gone'),
            remove('/reborn'),
            create('/reborn'),
            create('/new'),
            create('/parent/child'),
          ],
          ...[
            remove('/tree/a/b'),
            remove('/tree/a'),
            set('/tree/c', '1'),
            create('/tree/d'),
            create('/tree/d/e'),
          ],
        ]);
      });
      const [, read] = await all(watcher, [SYNC, get('/set')]);
      expect(eventsOf(watcher)).to.eql([
        ...[
          'deleted /tree/a/b',
          'deleted /tree/a',
          'deleted /reborn',
          'deleted /gone',
          'created /new',
          'childrenChanged /parent',
        ],
        ...['dataChanged /set', 'dataChanged /tree/c', 'created /tree/d', 'created /tree/d/e'],
      ]);
      expect([read.data, doomed.isClosed]).to.eql(['1', true]);
      await all(watcher, [set('/same', '1'), set('/tree/c', '2')]);
      expect(eventsOf(watcher).slice(10)).to.eql(['dataChanged /same', 'dataChanged /tree/c']);
    }),
  );
});

describe('ZooKeeper watches at a lone server', () => {
  it(
    'stay armed through a multi that fails, which changes nothing',
    once(async (sim) => {
      const server = await standalone(sim);
      const client = await server.connect();
      await all(client, [create('/a', { data: 'old' }), create('/a/e', { flags: CreateMode.ephemeral })]);
      const state = async () =>
        [
          await client.ok(get('/a', WATCH)),
          await client.ok(children('/a', WATCH)),
          await client.ok({ op: 'getEphemerals', path: '/' }),
        ].map(({ data, stat, children: names, paths }) => ({ data, stat, names, paths }));
      const [before, size] = [await state(), /data_size\t\d+/.exec(await server.word('mntr'))[0]];
      const ops = [
        set('/a', 'longer'),
        create('/a/s', { flags: CreateMode.sequential }),
        remove('/a/e'),
        { op: 'check', path: '/a', version: 0 },
        remove('/a'),
      ];
      const { results } = await client.ok({ op: 'multi', ops });
      expect(results.map(({ status }) => status)).to.eql([
        0,
        0,
        0,
        Status.badVersion,
        Status.runtimeInconsistency,
      ]);
      expect([await state(), eventsOf(client)]).to.eql([before, []]);
      expect(await server.word('mntr')).to.include(`${size}\n`);
      await client.ok(set('/a', 'new'));
      expect(eventsOf(client)).to.eql(['dataChanged /a']);
    }),
  );

  it(
    "see a parent's cversion and pzxid move on create and delete, and not on set",
    once(async (sim) => {
      const client = await (await standalone(sim)).connect();
      const born = await client.ok(create('/p'));
      const [created, first, , second, deleted, third] = await all(
        client,
        [create('/p/c'), set('/p/c', 'x'), remove('/p/c')].flatMap((write) => [write, exists('/p')]),
      );
      expect([first, second, third].map(({ stat }) => [stat.cversion, stat.pzxid, stat.mzxid])).to.eql([
        [1, created.zxid, born.zxid],
        [1, created.zxid, born.zxid],
        [2, deleted.zxid, born.zxid],
      ]);
    }),
  );

  it(
    'tell a connection once of a change that several of them see, and nothing that it may not read',
    once(async (sim) => {
      const client = await (await standalone(sim)).connect();
      const modes = Object.values(AddWatchMode);
      await all(client, [
        create('/a'),
        ...['/', '/a'].flatMap((path) => modes.map((mode) => ({ op: 'addWatch', path, mode }))),
      ]);
      const unreadable = [{ perms: Permission.write, scheme: 'world', id: 'anyone' }];
      await all(client, [
        create('/a/secret', { acl: unreadable }),
        remove('/a/secret'),
        get('/a', WATCH),
        children('/a', WATCH),
        remove('/a'),
      ]);
      expect(eventsOf(client)).to.eql([
        'childrenChanged /a',
        'childrenChanged /a',
        'deleted /a',
        'childrenChanged /',
      ]);
    }),
  );
});
