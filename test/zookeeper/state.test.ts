import assert from 'node:assert/strict';
import { CreateMode, Op, Permission, Status } from '../../lib/zookeeper/protocol/codes.js';
import { JuteReader, JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { OPEN_ACL } from '../../lib/zookeeper/protocol/records.js';
import {
  Command,
  createSession,
  expire,
  FIRST_ATTACHMENT,
  encodeWriteHeader,
} from '../../lib/zookeeper/state/commands.js';
import { STATUS_OFFSET, ZooKeeperMachine } from '../../lib/zookeeper/state/machine.js';
import { saveZnode } from '../../lib/zookeeper/state/znode.js';
import { captureOf, contextFor, OverlappingReads, seeded } from '../support/machines.js';
import { REPLIES, REQUESTS } from '../support/zk-bodies.js';
import { create, remove, set } from '../support/zk-sim.js';

const SUPER = { identities: [], isSuper: true };
const PRIVATE = [{ perms: Permission.all, scheme: 'digest', id: 'ada:hash' }];

function opened() {
  const machine = new ZooKeeperMachine();
  const context = contextFor(machine);
  const open = (id) => machine.apply(createSession({ id, timeoutMs: 1000, digest: '' }), context);
  /** The status, or for a multi that fails, that of each step. */
  function write(request, session = 1n) {
    const command = new JuteWriter()
      .int(Command.write)
      .raw(encodeWriteHeader(session, FIRST_ATTACHMENT, 0, SUPER))
      .int(Op[request.op]);
    REQUESTS[request.op](command, request);
    const reply = new JuteReader(machine.apply(command.take(), context), STATUS_OFFSET);
    const status = reply.int();
    const results = request.op === 'multi' && status === Status.ok ? REPLIES.multi(reply).results : [];
    return results[0]?.op === 'error' ? results.map((result) => result.status) : status;
  }
  open(1n);
  return { machine, context, open, write };
}

const multi = (...ops) => ({ op: 'multi', ops });

function nodesOf({ tree }) {
  const writer = new JuteWriter();
  return Array.from(
    tree.nodes.values(),
    (node) => (saveZnode(writer, node), [writer.take(), node.numChildren]),
  );
}

describe('The state of the ZooKeeper service', () => {
  it(
    'is captured as of one moment while writes go on, and counts the same memory after a restore',
    seeded(3, (random) => {
      const { machine, context, open, write } = opened();
      const path = () =>
        Array.from({ length: random.integer(1, 3) }, () => `/${random.pick([...'abcd'])}`).join('');
      const data = () => `${random.integer(0, 9)}`.repeat(random.pick([0, 10, 20_000]));
      const flags = () => random.pick([0, 0, 0, CreateMode.ephemeral]);
      const acl = () => random.pick([OPEN_ACL, PRIVATE]);
      const step = () =>
        random.pick([
          create(path(), { data: data(), acl: acl(), flags: flags() }),
          set(path(), data()),
          remove(path()),
        ]);
      const describe = (one) => [one.tree.zxid, one.tree.bytes, [...one.sessions.keys()], nodesOf(one)];
      const reads = new OverlappingReads(random, () => captureOf(machine, describe));
      for (let count = 0; count < 2500; count++) {
        const session = random.pick([1n, 2n, 3n]);
        context.time++;
        context.limit = random.pick([0, Infinity, Infinity]);
        open(session);
        if (random.chance(0.03)) machine.apply(expire(session, FIRST_ATTACHMENT), context);
        else if (random.chance(0.1)) write({ op: 'setAcl', path: path(), acl: acl() }, session);
        else write(random.chance(0.4) ? multi(step(), step()) : step(), session);
        reads.step({ reading: 0.05, most: 1 });
      }
      assert.ok(reads.completed > 5);
    }),
  );

  it(
    'gives the writes of a batch the replies and the effects that they have one by one',
    seeded(3, (random) => {
      const [single, batched] = [opened(), opened()];
      const path = () => `/${random.pick([...'ab'])}${random.pick(['', '/c'])}`;
      const step = () =>
        random.pick([
          create(path(), { acl: random.pick([OPEN_ACL, PRIVATE]), flags: random.integer(0, 1) }),
          set(path(), 'x'.repeat(random.integer(0, 3000))),
          remove(path()),
        ]);
      const request = () =>
        random.chance(0.03) ? { op: 'closeSession' } : random.chance(0.3) ? multi(step(), step()) : step();
      const header = encodeWriteHeader(1n, FIRST_ATTACHMENT, 0, SUPER);
      const encode = (writer, one) => (REQUESTS[one.op](writer.int(Op[one.op]), one), writer);
      for (let round = 0; round < 100; round++) {
        const limit = random.pick([0, Infinity, Infinity]);
        for (const one of [single, batched]) {
          one.open(1n);
          one.context.limit = limit;
        }
        const [batch, expected] = [new JuteWriter().int(Command.batch).raw(header), new JuteWriter()];
        for (const one of Array.from({ length: random.integer(2, 12) }, request)) {
          const command = encode(new JuteWriter().int(Command.write).raw(header), one).take();
          expected.buffer(single.machine.apply(command, single.context));
          batch.buffer(encode(new JuteWriter().int(round), one).take());
        }
        assert.deepEqual(batched.machine.apply(batch.take(), batched.context), expected.take());
        assert.deepEqual(nodesOf(batched.machine), nodesOf(single.machine));
      }
    }),
  );

  it('refuses growth that has no room with quotaExceeded, and nothing else', () => {
    const { machine, context, open, write } = opened();
    for (const path of ['/a', '/b', '/c']) write(create(path, { data: 'four' }));
    write(create('/own', { flags: CreateMode.ephemeral }));
    context.limit = 0;
    const heard = [];
    machine.tree.onChange = (...change) => heard.push(change);
    const before = [nodesOf(machine), machine.heldBytes];
    const { ok, quotaExceeded, runtimeInconsistency } = Status;
    assert.deepEqual(
      [
        write(create('/new')),
        write(set('/a', 'longer')),
        write({ op: 'setAcl', path: '/a', acl: PRIVATE }),
        write(create('/a')),
        write(multi(set('/a', ''), create('/new'), set('/b', ''))),
      ],
      [
        quotaExceeded,
        quotaExceeded,
        quotaExceeded,
        Status.nodeExists,
        [ok, quotaExceeded, runtimeInconsistency],
      ],
    );
    assert.deepEqual([nodesOf(machine), machine.heldBytes, heard], [...before, []]);

    assert.equal(open(2n), FIRST_ATTACHMENT);
    for (const request of [
      set('/a', 'same'),
      multi(create('/d'), remove('/b')),
      remove('/c'),
      { op: 'closeSession' },
    ])
      assert.equal(write(request), ok);
    assert.deepEqual([...machine.tree.nodes.keys()].slice(4), ['/a', '/d']);
  });

  it('needs room for all steps of a multi together', () => {
    const { machine, context, write } = opened();
    write(create('/a'));
    context.limit = machine.heldBytes + 10;
    assert.deepEqual(write(multi(set('/a', 'six...'), set('/', 'five.'))), [
      Status.quotaExceeded,
      Status.runtimeInconsistency,
    ]);
    assert.equal(write(multi(set('/a', 'five.'), set('/', 'five.'))), Status.ok);
  });
});
