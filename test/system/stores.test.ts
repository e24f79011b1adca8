import { expect } from 'chai';
import { eventually, freePortRange, sandbox } from '../support/processes.js';

const HOSTS = ['express', 'fastify'];

describe('applications on three real workers, with no other server', () => {
  const { node } = sandbox();
  let properties;
  let workers;

  async function start() {
    const worker = node(['test/system/store-worker.js', JSON.stringify(properties)]);
    const [, express, fastify] = await worker.printed(/ready (\d+) (\d+)\n/);
    return { ...worker, express, fastify };
  }

  const visit = (worker, host, path, cookie = '') =>
    fetch(`http://127.0.0.1:${worker[host]}${path}`, { headers: { cookie } });
  const textAt = async (...request) => (await visit(...request)).text();
  const statusOf = async (worker) => JSON.parse(await textAt(worker, 'express', '/status'));

  /** Takes the leader out of `workers`, and returns a function that kills it. */
  function killer(statuses) {
    const leader = workers[statuses.findIndex(({ role }) => role === 'leader')];
    workers = workers.filter((worker) => worker !== leader);
    return () => leader.child.kill('SIGKILL');
  }

  /** How many of these concurrent requests got each status. */
  async function burst(host, client, count, onAnswer = () => undefined) {
    const statuses = {};
    const request = async (_, n) => {
      const response = await visit(workers[n % workers.length], host, `/limited?client=${client}`);
      await response.text();
      statuses[response.status] = (statuses[response.status] ?? 0) + 1;
      onAnswer();
    };
    await Promise.all(Array.from({ length: count }, request));
    return statuses;
  }

  const threeVoters = () =>
    eventually(async () => {
      const statuses = await Promise.all(workers.map(statusOf));
      for (const { voters } of statuses) expect(voters).to.have.length(3);
      expect(statuses.filter(({ role }) => role === 'leader')).to.have.length(1);
      return statuses;
    });

  beforeEach(async () => {
    const ports = await freePortRange(4);
    properties = { bind_port: ports[0], port_range: 3, hosts: ports.map((port) => `127.0.0.1:${port}`) };
    workers = await Promise.all([start(), start(), start()]);
  });

  it('pass exactly 100 of 1,000 concurrent requests, also through kill -9 of the leader', async () => {
    for (const host of HOSTS) expect(await burst(host, 'ada', 1000), host).to.eql({ 200: 100, 429: 900 });

    const kill = killer(await threeVoters());
    for (const statuses of await Promise.all(HOSTS.map((host) => burst(host, 'bob', 300, kill))))
      expect(statuses).to.eql({ 200: 100, 429: 200 });
    workers = [await start()];
    for (const host of HOSTS) expect(await burst(host, 'ada', 1), host).to.eql({ 429: 1 });
  });

  it('show a session and a cached value at the next request to any worker, and keep them through kill -9', async () => {
    const cookies = {};
    for (let turn = 0; turn < 30; turn++) {
      const [here, next] = [workers[turn % 3], workers[(turn + 1) % 3]];
      for (const host of HOSTS) {
        // The next request leaves as soon as the headers are here, as after a redirect.
        const { headers } = await visit(here, host, `/login?user=${turn}`, cookies[host]);
        cookies[host] ??= headers.getSetCookie()[0].split(';')[0];
        expect(await textAt(next, host, '/user', cookies[host]), host).to.equal(`${turn}`);
      }
      await textAt(here, 'express', `/set?text=${turn}`);
      expect(await textAt(next, 'fastify', '/get')).to.equal(`${turn}`);
    }

    killer(await threeVoters())();
    for (const host of HOSTS) expect(await textAt(workers[0], host, '/user', cookies[host])).to.equal('29');
    const newcomer = await start();
    expect(await textAt(newcomer, 'express', '/get')).to.equal('29');
    for (const host of HOSTS) {
      expect(await textAt(newcomer, host, '/logout', cookies[host])).to.equal('null');
      for (const worker of workers)
        expect(await textAt(worker, host, '/user', cookies[host])).to.equal('nobody');
    }
  });
});
