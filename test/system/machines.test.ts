import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { eventually, freePortRange, sandbox } from '../support/processes.js';

const NAMES = ['A', 'B', 'C'];

describe("users' machines in real processes", function () {
  this.timeout(180_000);
  const { node, directory } = sandbox();

  /** Gives a function that starts one member, on its own directory. */
  async function group(flags = []) {
    const [root, ports] = [directory(), await freePortRange(NAMES.length)];
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    let id = 0;
    return (name, replica = {}) => {
      const properties = { bind_port: ports[NAMES.indexOf(name)], hosts, data_dir: join(root, name) };
      const member = node([
        ...flags,
        'test/system/machine-member.js',
        JSON.stringify({ name, properties, replica }),
      ]);
      const send = (command) => member.child.stdin.write(`${JSON.stringify({ id: ++id, ...command })}\n`);
      return {
        ...member,
        send,
        submit: async (command) => (
          send(command),
          (await member.printed(new RegExp(`outcome ${id}: (.*)\n`)))[1]
        ),
        ready: async () => Number((await member.printed(/ready with (\d+)/))[1]),
        kill: () => (member.child.kill('SIGKILL'), member.ended),
      };
    };
  }

  const startAll = (start, replica = {}) => NAMES.map((name) => start(name, replica));
  const all = (members, method) => Promise.all(members.map((member) => member[method]()));
  const errorsOf = (members) => members.map(({ output }) => output.stderr).join('');
  const named = (members, pattern) =>
    eventually(() => {
      expect(errorsOf(members)).to.match(pattern);
      return pattern.exec(errorsOf(members))[1];
    });
  const poisoned = (members) =>
    eventually(() => {
      const index = members.findIndex(({ output }) => output.stdout.includes('poisoned'));
      expect(index).not.to.equal(-1);
      return NAMES[index];
    });

  async function goOnWithout(start, entry) {
    const members = startAll(start, { skip_entries: entry });
    expect(await all(members, 'ready')).to.eql([1, 1, 1]);
    expect(await members[1].submit({ add: 'later' })).to.equal('2');
    await members[2].kill();
    expect(await start('C', { skip_entries: entry }).ready()).to.equal(2);
    // A member that this test killed in the middle of another command rightly names that one.
    expect(errorsOf(members))
      .to.include(`Skipped entry ${entry}`)
      .and.not.match(new RegExp(`DIVERGED|last run ended while it applied entry ${entry},`));
  }

  async function poison(start, command) {
    const members = startAll(start);
    await all(members, 'ready');
    await members[0].submit({ add: 'earlier' });
    members[0].send(command);
    await poisoned(members);
    await all(members, 'kill');
  }

  it('name a command that never returns at the next start, and go on when it is skipped', async () => {
    const start = await group();
    await poison(start, { hang: true });
    const members = startAll(start);
    const entry = await named(members, /hangs in entry (\S+), a command to machine "store".*skip_entries/);
    await all(members, 'kill');
    await goOnWithout(start, entry);
  });

  it('name a command that has crashed a replay, and go on when it is skipped', async () => {
    const start = await group();
    await poison(start, { crash: true });
    const members = startAll(start);
    const crashed = await poisoned(members);
    await all(members, 'kill');
    const restarted = start(crashed);
    const entry = await named(
      [restarted],
      /ended while it applied entry (\S+), a command to machine \\"store.*skip_entries/,
    );
    await restarted.kill();
    await goOnWithout(start, entry);
  });

  it('start after any number of kills during a replay', async () => {
    const start = await group();
    const members = startAll(start);
    await all(members, 'ready');
    await members[0].submit({ add: 'slow', sleepMs: 2500 });
    let member = members[2];
    for (let kills = 0; kills < 3; kills++) {
      await member.kill();
      member = start('C');
      await sleep(1800);
    }
    expect(await member.ready()).to.equal(1);
    expect(member.output.stderr).not.to.include('hangs');
  });

  it('catch up by snapshot with a state that fills more than half of the heap', async () => {
    const start = await group(['--max-old-space-size=128']);
    const members = startAll(start, { max_state_size: '1G' });
    await all(members, 'ready');
    const [writer, , follower] = members;
    const add = 'x'.repeat(100_000);
    await writer.submit({ add, times: 700 });
    await follower.submit({});
    follower.child.kill('SIGSTOP');
    await writer.submit({});
    await sleep(7000);
    await writer.submit({ add, drop: 1, times: 1500 });
    follower.child.kill('SIGCONT');
    await eventually(async () => expect(await follower.submit({})).to.equal('700'));
  });

  const GROWTHS = {
    'long strings': { add: 'x'.repeat(100_000), atOnce: 4 },
    'small objects': { add: { id: 1, tags: ['a', 'b'], place: { x: 1.5, y: 2.5 } }, atOnce: 2000 },
    'short commands that each store much': { numbers: 10_000 },
  };
  for (const [what, command] of Object.entries(GROWTHS)) {
    it(`refuse ${what} before a heap of 96 MB is full, restart, and take deletes`, async () => {
      const start = await group(['--max-old-space-size=96']);
      let members = startAll(start);
      await all(members, 'ready');
      // A refusal may be for commands that have not been measured yet.
      for (let rounds = 0; rounds < 4; rounds++) {
        expect(await members[0].submit({ ...command, times: 5000 })).to.equal('STATE_FULL');
        await sleep(1500);
      }
      expect(members.map(({ output }) => output.code)).to.eql(Array(3).fill(undefined));
      await all(members, 'kill');
      members = startAll(start);
      const [count, ...others] = await all(members, 'ready');
      expect(others).to.eql([count, count]);
      expect(await members[1].submit({ drop: count, freesMemory: true })).to.equal('0');
      await eventually(async () => expect(await members[2].submit({ ...command, atOnce: 1 })).to.equal('1'));
    });
  }
});
