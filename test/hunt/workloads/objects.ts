import assert from 'node:assert/strict';
import { deleteObject } from '../../../lib/objects/index.js';
import { journal, Replicas, Replies, verifyLines } from '../../support/objects.js';

/** With random results, and copies that come late at any replica: each update once, in order, with one reply. */
export function objects(run) {
  const { sim, fleet, plan } = run;
  const { random } = sim;
  const take = (object) => (deleteObject(object), object.lines.map(({ text }) => text));
  const replicas = new Replicas(sim, { updates: { ...journal(sim).updates, take } });
  const replies = new Replies();
  const receipts = [];
  const clients = {};
  const members = plan.names.map((name) => ({ name }));

  async function travel(url, body, mostMs) {
    await sim.sleep(random.fraction() * mostMs);
    const reply = await replicas.deliver(url, body);
    replies.note(url, body, reply.body);
    return reply;
  }

  async function carry(url, body) {
    while (run.hasFaults && random.chance(0.3)) {
      const elsewhere = url.replace(/\/\/\w+/, `//${random.pick(plan.names).toLowerCase()}`);
      // One that is stuck in a crashed process never ends.
      travel(elsewhere, body, random.pick([1, 50, 2000])).catch(run.fail);
    }
    const reply = await travel(url, body, random.pick([1, 1, 30]));
    if (run.hasFaults && random.chance(0.15)) throw new Error('the reply was lost');
    return reply;
  }

  async function keepUpdating(name) {
    // No timeout of its own: the time for recovery bounds these calls, and grows with a slow link.
    const client = (clients[name] = await replicas.client(name, members, { carry, timeout: 1_000_000 }));
    const seen = { x: 0, y: 0 };
    let number = 0;
    run.keepCalling(undefined, async () => {
      const objId = random.pick(['x', 'x', 'y']);
      const object = client.object(objId);
      const text = `${name} ${objId} ${number++}`;
      await (random.chance(0.3) ? object.gamble(text) : object.write(text, random.pick([0, 0, 100]))).then(
        (receipt) => (receipts.push({ text, receipt }), seen[objId]++),
        (error) => assert.match(error.message, /^lost with/),
      );
      const length = await object.length();
      assert.ok(
        length >= seen[objId],
        `${name} read ${length} lines of ${objId}, having seen ${seen[objId]}.`,
      );
      seen[objId] = length;
    });
  }

  /** Each visitor writes to an object, deletes it and retires. A copy that ran again would leave a line, or take one. */
  async function keepVisiting() {
    for (let number = 0; run.hasFaults; number++) {
      const name = `visitor${number}`;
      const client = await replicas.client(name, members, { carry, timeout: 1_000_000 });
      await client.object('z').write(name);
      assert.deepEqual(await client.object('z').take(), [name]);
      await client.retire();
      await sim.sleep(random.fraction() * 1000);
    }
  }

  fleet.observers.push((channel) => replicas.host(channel));
  for (const name of ['ada', 'bob']) run.track(sim.sleep(1).then(() => keepUpdating(name)));
  run.track(sim.sleep(1).then(keepVisiting));

  return async () => {
    await verifyLines(clients, ['x', 'y'], receipts);
    replies.verify();
    if (replies.copies > 0) run.paths.add('stored reply to a copy');
  };
}
