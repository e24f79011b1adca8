import { expect } from 'chai';
import { join } from 'node:path';
import { Remote } from '../../dist/lib/cli/demo/remote.js';
import { ObjectClient } from '../../lib/objects/index.js';
import { Replies, verifyLines } from '../support/objects.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';

const OBJECTS = ['x', 'y'];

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
    await verifyLines(clients, OBJECTS, receipts);
    replies.verify();
    expect(replies.copies).to.be.above(0);
  });
});
