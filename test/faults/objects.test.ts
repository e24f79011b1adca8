import { expect } from 'chai';
import { join } from 'node:path';
import { Remote } from '../../dist/lib/cli/demo/remote.js';
import { ObjectClient } from '../../lib/objects/index.js';
import { chaos } from '../support/chaos.js';
import { Replicas } from '../support/objects.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';
import { simulated } from '../support/sim.js';
import { stackWith } from '../support/stacks.js';

const OBJECTS = ['x', 'y'];

/** Remembers the final replies to each update, which must all be the same. */
class Replies {
  byRequest = new Map();
  copies = 0;

  note(url, request, reply) {
    if (!/(write|gamble)$/.test(url) || !/^\{"status":"(OK|FAILED)"/.test(reply)) return;
    const key = `${new URL(url).pathname} ${request}`;
    this.copies += this.byRequest.has(key);
    this.byRequest.set(key, (this.byRequest.get(key) ?? new Set()).add(reply));
  }

  verify() {
    expect([...this.byRequest].filter(([, replies]) => replies.size > 1)).to.eql([]);
    expect(this.copies, 'copies that were answered').to.be.above(0);
  }
}

/** Each client's lines are exactly those that it got a receipt for, in its order. */
async function verifyLines(clients, receipts) {
  for (const objId of OBJECTS) {
    for (const [name, client] of Object.entries(clients)) {
      const lines = await client.object(objId).lines();
      const isOurs = ({ text }) => text.startsWith(`${name} ${objId} `);
      expect(lines.filter(isOurs)).to.eql(receipts.filter(isOurs));
    }
  }
}

async function objectsUnderFaults(sim, stack, isDiskless) {
  const { random } = sim;
  const names = [...'ABC'];
  const replicas = new Replicas(sim);
  const channels = await sim.cluster(stack, names);
  for (const channel of channels) replicas.host(channel);
  const replies = new Replies();
  const receipts = [];
  const pending = [];
  let isStormy = true;

  async function travel(url, body, mostMs) {
    await sim.sleep(random.fraction() * mostMs);
    const reply = await replicas.deliver(url, body);
    replies.note(url, body, reply.body);
    return reply;
  }
  async function carry(url, body) {
    while (isStormy && random.chance(0.4)) {
      const elsewhere = url.replace(/\/\/\w+/, `//${random.pick(names).toLowerCase()}`);
      pending.push(travel(elsewhere, body, random.pick([1, 50, 10_000])));
    }
    const reply = await travel(url, body, random.pick([1, 1, 100]));
    if (isStormy && random.chance(0.2)) throw new Error('the reply was lost');
    return reply;
  }

  async function work(name, client, objId) {
    const object = client.object(objId);
    for (let number = 0, seen = 0; isStormy; number++) {
      const text = `${name} ${objId} ${number}`;
      await (random.chance(0.3) ? object.gamble(text) : object.write(text, random.pick([0, 0, 200]))).then(
        (receipt) => (receipts.push({ text, receipt }), seen++),
        (error) => expect(error.message).to.match(/^lost with/),
      );
      const length = await object.length();
      expect(length, 'a read after our own update').to.be.at.least(seen);
      seen = length;
      await sim.sleep(random.fraction() * 200);
    }
  }

  // Memory is all that a diskless group has, so it loses a member only while it has all three as voters.
  const isWhole = () =>
    names.every((name) => sim.channel(name).status().ready && sim.channel(name).status().voters.length === 3);
  const down = new Set();
  async function bounce(name) {
    down.add(name);
    sim.crash(name);
    await sim.sleep(random.pick([0, 300, 3000]));
    replicas.host(await sim.restart(name));
    if (isDiskless) await sim.until(isWhole, { timeout: 120_000 });
    down.delete(name);
  }
  const mayCrash = (name) => (isDiskless ? down.size === 0 && isWhole() : !down.has(name));

  const clients = {};
  for (const name of ['ada', 'bob']) {
    clients[name] = await replicas.client(name, channels, { carry, timeout: 300_000 });
    for (const objId of OBJECTS) pending.push(work(name, clients[name], objId));
  }
  await chaos(
    sim,
    names,
    20_000,
    Array(4).fill((name) => mayCrash(name) && pending.push(bounce(name))),
  );
  await sim.sleep(3000);
  isStormy = false;
  await Promise.all(pending);

  expect(receipts).to.not.eql([]);
  await verifyLines(clients, receipts);
  replies.verify();
}

describe('an object service under random faults', () => {
  const shortLog = { max_log_size: 20_000, segment_size: 20_000 };
  for (const [name, stack] of Object.entries({
    raft: stackWith('raft', { RAFT: shortLog }),
    zab: stackWith('zab', { ZAB: shortLog }),
    elastic: 'elastic',
  })) {
    it(
      `applies each update once and in order, and gives all copies one reply, on ${name}`,
      simulated((sim) => objectsUnderFaults(sim, stack, name === 'elastic'), { runs: 4 }),
    );
  }
});

describe('an object service in three real processes', () => {
  const { directory } = sandbox();
  let members = [];
  afterEach(() => Promise.all(members.map((member) => member.kill())));

  it('applies each update once and in order across a kill of the leader', async () => {
    const ports = await freePortRange(6);
    const hosts = ports.slice(0, 3).map((port) => `127.0.0.1:${port}`);
    const urls = ports.slice(3).map((port) => `http://127.0.0.1:${port}`);
    members = hosts.map(() => new Remote(new URL('member.js', import.meta.url)));
    await Promise.all(
      members.map(async (member, place) => {
        await member.call('start', 'raft', 'ABC'[place], {
          hosts,
          bind_port: ports[place],
          data_dir: join(directory(), 'data'),
        });
        await member.call('serveJournal', urls[place]);
      }),
    );

    const replies = new Replies();
    const copies = [];
    async function post(url, init) {
      const response = await fetch(url, init);
      const text = await response.text();
      replies.note(url, init.body, text);
      return { status: response.status, text: async () => text };
    }
    function withCopies(url, init) {
      const copy = (origin) => post(origin + new URL(url).pathname, { ...init, signal: undefined });
      copies.push(Promise.allSettled(urls.map(copy)));
      return post(url, init);
    }

    const clients = Object.fromEntries(
      ['ada', 'bob'].map((name) => [name, new ObjectClient('journal', urls, { fetch: withCopies })]),
    );
    const receipts = [];
    const calls = Object.entries(clients).flatMap(([name, client]) =>
      Array.from({ length: 100 }, async (_, number) => {
        const objId = OBJECTS[number % 2];
        const text = `${name} ${objId} ${number}`;
        receipts.push({ text, receipt: await client.object(objId).write(text) });
      }),
    );
    const statuses = await Promise.all(members.map((member) => member.call('status')));
    await eventually(() => expect(receipts.length).to.be.above(20));
    await members[statuses.findIndex(({ role }) => role === 'leader')].kill();
    expect(receipts.length, 'updates before the kill').to.be.below(calls.length);

    await Promise.all([...calls, ...copies]);
    await verifyLines(clients, receipts);
    replies.verify();
  });
});
