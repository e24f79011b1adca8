import { expect } from 'chai';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { eventually, freePortRange, sandbox } from './support/processes.js';
import { stackWith } from './support/stacks.js';

describe('the examples', () => {
  const { node, directory } = sandbox();

  const transcripts = {
    'counter.js': ['100 increments returned 1 to 100', 'another member reads 100'],
    'map.js': [
      'C sees tea: 300 cents',
      'C sees cake: 450 cents',
      'C sees tea: 320 cents',
      'C sees cake: deleted',
      '1 of 2 raises won, and C holds [["tea",{"cents":320}]]',
    ],
    'bank.js': [
      ...Array(3).fill('a copy of one deposit gets OK 100'),
      "across a leader's crash, withdrawals leave 90 80 70 60 50 40 30 20 10",
      'NO_FUNDS: cannot pay 50',
      'ada has 10',
    ],
    'tally.js': [...'ABC'].map((name) => `${name} has tea, coffee, water`),
    'state-machine.js': ['ada has 30 left', 'REJECTED: ada cannot pay 70', 'bob has 70'],
    'block.js': [
      '12A is free, since its time is up',
      'A stops using 14C: CLOSED',
      '14C is free, since A has left',
    ],
    'custom-layer.js': ['B got a message that A sent at time 101', 'A got a message that B sent at time 102'],
  };
  for (const [file, lines] of Object.entries(transcripts)) {
    it(`${file} tells its story and exits`, async () => {
      const { code, stdout, stderr } = await node([`examples/${file}`]).ended;
      expect({ code, stdout }, stderr).to.eql({ code: 0, stdout: `${lines.join('\n')}\n` });
    });
  }

  it('chat.js shows who comes, speaks and goes', async () => {
    const alice = node(['examples/chat.js', 'alice']);
    await alice.printed(/here: alice/);
    const bob = node(['examples/chat.js', 'bob']);
    bob.child.stdin.end('hello\nbye\n');
    expect((await bob.ended).code).to.equal(0);
    await alice.printed(/left\n.*\n/);
    alice.child.stdin.end();
    expect((await alice.ended).stdout).to.equal(
      '* here: alice\n* here: alice, bob\nbob: hello\nbob: bye\n* bob left\n* here: alice\n',
    );
  });

  it('scheduled-job.js hands its job on, and finishes its run when it is stopped', async () => {
    const [first] = await freePortRange(2);
    const env = { bind_addr: '127.0.0.1', bind_port: String(first), port_range: '1' };
    const workers = [1, 2].map(() => node(['examples/scheduled-job.js'], { env }));
    const runner = await Promise.any(workers.map((one) => one.printed(/starts/).then(() => one)));
    runner.child.kill('SIGINT');
    const { code, stdout } = await runner.ended;
    const [, finished] = /ends (\S+)\n$/.exec(stdout);
    const [, next] = await workers.find((one) => one !== runner).printed(/starts (\S+), attempt 1/);
    expect([code, Date.parse(next) - Date.parse(finished)]).to.eql([0, 2000]);
  });

  it('service-registry.js shows a client who comes and goes, also when its own member is killed', async () => {
    const [first] = await freePortRange(2);
    const env = { bind_addr: '127.0.0.1', bind_port: String(first), port_range: '1' };
    const run = (...words) => node(['examples/service-registry.js', ...words], { env });
    const one = run('serve', 'one', 'http://one');
    const [, port] = await one.printed(/at port (\d+)/);
    const watcher = run('watch', `127.0.0.1:${port}`);
    await watcher.printed(/one is at/);
    run('serve', 'two', 'http://two');
    await watcher.printed(/two is at/);
    one.child.kill('SIGKILL');
    await watcher.printed(/gone\n/);
    expect(watcher.output.stdout).to.equal('one is at http://one\ntwo is at http://two\none has gone\n');
  });

  it('the ledger passes its own tests', async () => {
    const { code, stdout, stderr } = await node(['--test-reporter=tap', 'examples/ledger/ledger.test.js'])
      .ended;
    expect(code, stdout + stderr).to.equal(0);
    expect(stdout).to.include('# pass 3\n');
  });

  describe('web-service.js', () => {
    async function launch(file, settings = {}) {
      const [first] = await freePortRange(4);
      const env = { PORT: '0', bind_addr: '127.0.0.1', bind_port: String(first), port_range: '3' };
      const service = node([`examples/${file}`], { env: { ...env, ...settings } });
      const [, origin] = await service.printed(/serves (\S+)\n/);
      const lines = (pattern) => [...service.output.stdout.matchAll(pattern)];

      // Each request has its own connection, so the workers take turns.
      async function ask(method, path, body?) {
        const [response] = await once(request(origin + path, { method, agent: false }).end(body), 'response');
        return { status: response.statusCode, ...(await json(response)) };
      }

      /** Waits until each of these workers has given such an answer. */
      function allAnswer(workers, path, expected) {
        const missing = new Set(workers);
        return eventually(async () => {
          const answer = await ask('GET', path);
          if (Object.entries(expected).every(([key, value]) => answer[key] === value))
            missing.delete(answer.servedBy);
          expect([...missing], `workers without ${JSON.stringify(expected)}`).to.eql([]);
        });
      }

      const nth = (count, pattern) =>
        eventually(() => {
          expect(lines(pattern), service.output.stdout + service.output.stderr).to.have.length(count);
          return lines(pattern);
        });

      return {
        ask,
        allAnswer,
        /** Waits for exactly that many to have started, and gives their names. */
        started: async (count) => (await nth(count, /(\S+) serves /g)).map(([, name]) => name),
        /** Waits for exactly that many to have led the cron, and for the last of them to run a job. */
        async cronLeader(count) {
          const [, name, pid] = (await nth(count, /(\S+) leads the cron in process (\d+)\n/g)).at(-1);
          const [, token] = await service.printed(new RegExp(`${name} runs .* token (\\d+)\n`));
          return { name, pid: Number(pid), token: BigInt(token) };
        },
        /** Who has run jobs, with one entry for each unbroken series. */
        jobRunners: () =>
          lines(/(\S+) runs /g)
            .map(([, name]) => name)
            .filter((name, place, names) => name !== names[place - 1]),
        async stop() {
          service.child.kill('SIGTERM');
          const { code, stderr } = await service.ended;
          expect(code, stderr).to.equal(0);
          expect(stderr).not.to.include('Error');
        },
      };
    }

    async function expectSharing({ ask, allAnswer }, workers) {
      await allAnswer(workers, '/pages/home', { cached: true });
      expect(await ask('DELETE', '/pages/home')).to.include({ status: 200 });
      await allAnswer(workers, '/pages/home', { cached: false });

      await allAnswer(workers, '/flags/beta', { value: false });
      expect(await ask('PUT', '/flags/beta', 'true')).to.include({ status: 200 });
      await allAnswer(workers, '/flags/beta', { value: true });
    }

    it('works as one process', async () => {
      const service = await launch('web-service.js');
      const workers = await service.started(1);
      await expectSharing(service, workers);
      expect(await service.ask('PUT', '/flags/beta', 'not JSON')).to.include({ status: 400 });
      expect(await service.ask('GET', '/nothing')).to.include({ status: 404 });
      await service.cronLeader(1);
      await service.allAnswer(workers, '/status', { members: 1, cron: workers[0] });
      await service.stop();
    });

    it('works as four workers, with one cron leader before and after that worker is killed', async () => {
      // The successor must wait out the lease, which is 10 s by default.
      const STACK = join(directory(), 'short-lease.json');
      writeFileSync(STACK, JSON.stringify(stackWith('elastic', { REPLICA: { session_timeout: 4000 } })));
      const service = await launch('web-service-workers.js', { STACK });
      const workers = await service.started(4);
      const first = await service.cronLeader(1);
      await service.allAnswer(workers, '/status', { members: 4, cron: first.name });
      await expectSharing(service, workers);

      process.kill(first.pid, 'SIGKILL');
      const living = (await service.started(5)).filter((name) => name !== first.name);
      const second = await service.cronLeader(2);
      expect(second.token > first.token, 'the successor has a higher token').to.be.true;
      await service.allAnswer(living, '/status', { members: 4, cron: second.name });
      await service.allAnswer(living, '/flags/beta', { value: true });
      expect(service.jobRunners()).to.eql([first.name, second.name]);
      await service.stop();
    });
  });
});
