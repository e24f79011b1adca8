import { expect } from 'chai';
import { SERVICE_ACCOUNT_FILES } from '../../../lib/core/kubernetes.js';
import { Counter } from '../../../lib/index.js';
import {
  join,
  leaderFirst,
  logged,
  namesIn,
  oneView,
  recorded,
  rejection,
  simulated,
} from '../../support/sim.js';

const IN_POD = { bind_addr: 'site_local', allow_insecure: true, discovery: 'kubernetes:app=shop' };
const labels = { app: 'shop' };
const once = (scenario, options = {}) => simulated(scenario, { runs: 1, ...options });

function list(sim, names, more = {}) {
  for (const name of names) sim.kubernetes.pods.set(name, { labels, ips: [sim.ipOf(name)], ...more });
}

const start = (sim, stack, names, properties = {}) =>
  Promise.all([...names].map((name) => join(sim, stack, name, { properties: { ...IN_POD, ...properties } })));

/** With min_members at 1, nothing but discovery keeps two groups from forming. */
const elastic = (sim, names, properties = {}) =>
  start(sim, 'elastic', names, { min_members: 1, ...properties });

async function expectOneGroup(sim, channels) {
  await oneView(sim, channels);
  await leaderFirst(sim, channels);
  const totals = await Promise.all(channels.map((channel) => new Counter(channel, 'hits').add(1)));
  expect(totals).to.have.members(channels.map((_, place) => place + 1));
}

/** Records each request, and lets `answer` replace the response. */
function requests(sim, answer = (_query) => undefined) {
  const seen = [];
  sim.kubernetes.intercept = (request, host) => {
    const query = new URL(request.path, 'https://api.test').searchParams;
    seen.push({ ...request, host, query, at: sim.now });
    return answer(query);
  };
  return seen;
}

const ok = (body) => ({ status: 200, body: typeof body === 'string' ? body : JSON.stringify(body) });
const filler = (count) => Array.from({ length: count }, (_, number) => `0-${number}`);
const warnings = (sim) => sim.logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

describe('KUBE_PING', () => {
  for (const [stack, properties] of Object.entries({
    elastic: { min_members: 1 },
    raft: { members: 'A,B,C' },
  })) {
    it(
      `forms one ${stack} group of members that start together`,
      simulated(async (sim) => {
        list(sim, 'ABC');
        await expectOneGroup(sim, await start(sim, stack, 'ABC', properties));
        expect(warnings(sim)).to.eql([]);
      }),
    );
  }

  it(
    'founds one group, whenever each pod and its address appear in the API',
    simulated(
      async (sim) => {
        sim.kubernetes.delayMs = sim.random.fraction() * 2000;
        // No member runs here, so the list is never empty, and its one address refuses.
        list(sim, ['idle']);
        const started = [...'ABC'].map(async (name) => {
          list(sim, name, { ips: [], phase: 'Pending' });
          void sim.sleep(sim.random.fraction() * 15_000).then(() => list(sim, name));
          await sim.sleep(sim.random.fraction() * 3000);
          const [channel] = await elastic(sim, name);
          await channel.ready();
          return [channel, await new Counter(channel, 'first').add(1)];
        });
        const results = await Promise.all(started);
        expect(results.map(([, total]) => total)).to.have.members([1, 2, 3]);
      },
      { runs: 8 },
    ),
  );

  it(
    'waits for a call from a pod that holds the state before its address is listed',
    simulated(async (sim) => {
      list(sim, 'A');
      const [a] = await elastic(sim, 'A');
      await new Counter(a, 'hits').add(7);
      list(sim, 'B', { ips: [] });
      const [b] = await elastic(sim, 'B');
      await leaderFirst(sim, [a, b]);
      await a.close();
      sim.kubernetes.pods.delete('A');
      await sim.sleep(5000);
      sim.stall('B', 2500);
      list(sim, 'CD');
      const [c] = await elastic(sim, 'CD');
      expect(await new Counter(c, 'hits').add(1)).to.equal(8);
    }),
  );

  it(
    'asks no pod that has finished or is not selected, and is not held up by one that cannot start',
    once(async (sim) => {
      list(sim, 'AWXYZ');
      await start(sim, 'tcp', 'WXYZ', { discovery: undefined, hosts: '10.9.9.9:7800' });
      list(sim, 'W', { phase: 'Failed' });
      list(sim, 'X', { phase: 'Succeeded' });
      list(sim, 'Y', { labels: { app: 'other' } });
      list(sim, 'Z', { namespace: 'other' });
      list(sim, ['unscheduled'], { ips: [], phase: 'Pending', isScheduled: false });
      list(sim, ['stuck'], { ips: [], phase: 'Pending' });
      const [a] = await elastic(sim, 'A');
      await sim.sleep(2000);
      expect(a.status().whyNotReady).to.include('the pod stuck').and.not.include('unscheduled');
      await a.ready({ timeout: 10_000 });
      expect(namesIn(a)).to.eql(['A']);
    }),
  );

  it(
    'asks pods that are pending, and asks a dual-stack pod at its own family',
    once(async (sim) => {
      for (const [place, name] of [...'AB'].entries())
        list(sim, name, { phase: 'Pending', ips: [`fd00::${place + 1}`, sim.ipOf(name)] });
      await expectOneGroup(sim, await elastic(sim, 'AB'));
    }),
  );

  it(
    'joins the workers of one pod, which listen on different ports',
    once(async (sim) => {
      sim.kubernetes.pods.set('pod', { labels, ips: ['127.0.0.1'] });
      await expectOneGroup(sim, await elastic(sim, 'ABC', { bind_addr: '127.0.0.1', bind_port: 7900 }));
    }),
  );

  it(
    'recovers from a lost majority, however slow the API server is',
    once(async (sim) => {
      sim.kubernetes.delayMs = 7000;
      list(sim, 'ABC');
      const channels = await elastic(sim, 'ABC');
      await expectOneGroup(sim, channels);
      await sim.sleep(2000);
      for (const name of 'BC') sim.crash(name);
      await elastic(sim, 'BC');
      await sim.sleep(1000);
      await channels[0].ready({ timeout: 120_000 });
      expect(await new Counter(channels[0], 'hits').add(1)).to.equal(4);
    }),
  );

  it(
    'keeps the state through a rolling update, while ended pods stay listed and silent',
    simulated(async (sim) => {
      list(sim, 'ABC');
      const channels = await elastic(sim, 'ABC');
      await expectOneGroup(sim, channels);
      for (const [step, name] of [...'DEF'].entries()) {
        list(sim, name, { ips: [], phase: 'Pending' });
        void sim.sleep(sim.random.fraction() * 8000).then(() => list(sim, name));
        const [newcomer] = await elastic(sim, name);
        await newcomer.ready();
        await channels[step].close();
        sim.partition(['ABC'[step]], [...'ABCDEF'.slice(step + 1)]);
        expect(await new Counter(newcomer, 'hits').add(1)).to.equal(4 + step);
      }
    }),
  );

  it(
    'follows a voter to a new address',
    once(async (sim) => {
      list(sim, 'AB');
      const [a, b] = await start(sim, 'raft', 'AB', { members: 'A,B' });
      await expectOneGroup(sim, [a, b]);
      sim.crash(b, { silently: true });
      sim.moveToNewIp('B');
      list(sim, 'B');
      expect(await new Counter(await sim.restart(b), 'hits').add(1, { timeout: 30_000 })).to.equal(3);
    }),
  );

  it(
    'reads every page, and starts again when a continue token has expired',
    once(async (sim) => {
      list(sim, filler(250), { ips: [], isScheduled: false });
      list(sim, 'AB');
      let expiries = 1;
      const seen = requests(sim, (query) =>
        query.has('continue') && expiries-- > 0 ? { status: 410, body: '' } : undefined,
      );
      const [a] = await elastic(sim, 'A');
      expect(seen.slice(0, 5).map(({ query }) => query.has('continue'))).to.eql([
        false,
        true,
        false,
        true,
        true,
      ]);
      await expectOneGroup(sim, [a, ...(await elastic(sim, 'B'))]);
      expect(warnings(sim)).to.eql([]);
    }),
  );

  it(
    'keeps the selector as text in the query',
    once(async (sim) => {
      const selector = 'tier in (a, b),x=1&watch=true#%2F+é';
      const seen = requests(sim, () => ok({ items: [] }));
      await start(sim, 'tcp', 'A', { discovery: `kubernetes:${selector}` });
      expect(seen[0].query.get('labelSelector')).to.equal(selector);
      expect([...seen[0].query.keys()]).to.eql(['labelSelector', 'fieldSelector', 'limit']);
    }),
  );

  it(
    'reads the token again, and never shows it',
    once(async (sim) => {
      const { kubernetes } = sim;
      list(sim, 'A');
      kubernetes.files.set(SERVICE_ACCOUNT_FILES.token, 'old-s3cret\n');
      requests(sim, () => ({ status: 401, body: '{"message":"Bearer old-s3cret has expired"}' }));
      const [a] = await elastic(sim, 'A');
      expect(a.status().whyNotReady).to.include('401').and.include(SERVICE_ACCOUNT_FILES.token);
      expect(JSON.stringify([a.status(), sim.logs]))
        .to.include('has expired')
        .and.not.include('s3cret');
      kubernetes.intercept = undefined;
      kubernetes.files.delete(SERVICE_ACCOUNT_FILES.token);
      await sim.until(() => a.status().whyNotReady.includes('cannot read'));
      kubernetes.files.set(SERVICE_ACCOUNT_FILES.token, kubernetes.token);
      await a.ready({ timeout: 15_000 });
    }),
  );

  it(
    'names the permission that is missing, and goes on once it is granted',
    once(async (sim) => {
      list(sim, 'AB');
      sim.kubernetes.mayList = false;
      const channels = await elastic(sim, 'AB');
      await sim.sleep(20_000);
      for (const text of [channels[0].status().whyNotReady, logged(sim)]) {
        expect(text).to.include(
          'default:default lacks the permission to "list" "pods" in the namespace default',
        );
        expect(text).to.include('--serviceaccount=default:default');
      }
      sim.kubernetes.mayList = true;
      await expectOneGroup(sim, channels);
    }),
  );

  const own = { metadata: { name: 'A' }, status: { podIP: '10.0.0.1' } };
  const failing = (code) => () => Object.assign(new Error(`read ${code}`), { code });
  const FAULTS = {
    'a server error': [() => ({ status: 500, body: '{"message":"etcd is away"}' }), 'etcd is away'],
    'a redirect': [() => ({ status: 302, body: '' }), 'status 302'],
    'a reset': [failing('ECONNRESET'), 'ECONNRESET'],
    'a foreign certificate': [failing('UNABLE_TO_VERIFY_LEAF_SIGNATURE'), SERVICE_ACCOUNT_FILES.ca],
    'a truncated body': [() => ok(JSON.stringify({ items: [own] }).slice(0, -2)), 'other than a list'],
    'a body with no items': [() => ok({ kind: 'Status' }), 'other than a list'],
    'a malformed pod': [() => ok({ items: [own, { ...own, status: { podIP: 'x' } }] }), 'other than a list'],
    'a failed second page': [
      (query) =>
        query.has('continue') ? { status: 503, body: '' } : ok({ items: [own], metadata: { continue: 'x' } }),
      'status 503',
    ],
    'continue tokens that always expire': [
      (query) =>
        query.has('continue') ? { status: 410, body: '' } : ok({ items: [own], metadata: { continue: 'x' } }),
      'status 410',
    ],
    'an empty list': [
      () => ok({ items: [] }),
      'no running pod with the labels "app=shop", not even this one',
    ],
    'a list without this pod': [
      () => ok({ items: [{ ...own, status: { podIP: '10.0.7.7' } }] }),
      "has this member's address, 10.0.0.1",
    ],
  };
  for (const [fault, [answer, words]] of Object.entries(FAULTS)) {
    it(
      `founds nothing after ${fault}, and says why`,
      once(async (sim) => {
        list(sim, 'A');
        const seen = requests(sim, answer);
        const [a] = await elastic(sim, 'A');
        await sim.sleep(20_000);
        expect(a.status().whyNotReady).to.include(words);
        expect(warnings(sim).filter((line) => line.includes(words))).to.have.length(1);
        expect(seen.length).to.be.at.most(sim.now / 1000 + 5);
        sim.kubernetes.intercept = undefined;
        await a.ready({ timeout: 15_000 });
      }),
    );
  }

  for (const [what, items] of Object.entries({ pages: [], pods: Array(1000).fill(own) })) {
    it(
      `gives up on endless ${what}`,
      once(async (sim) => {
        const seen = requests(sim, () => ok({ items, metadata: { continue: 'more' } }));
        const [a] = await elastic(sim, 'A');
        await sim.until(() => a.status().whyNotReady.includes('lists more than'));
        expect(seen.length).to.be.below(what === 'pods' ? 20 : 600);
      }),
    );
  }

  it(
    'lets views change and members close while the API server hangs, with one request at a time',
    once(async (sim) => {
      list(sim, 'ABCD');
      const [a, b, c] = await elastic(sim, 'ABC');
      await expectOneGroup(sim, [a, b, c]);
      sim.kubernetes.delayMs = Infinity;
      const seen = requests(sim);
      const [d] = await elastic(sim, 'D');
      await oneView(sim, [a, b, c, d], 5000);
      await sim.sleep(60_000);
      sim.isolate(d);
      await oneView(sim, [a, b, c]);
      sim.heal();
      await oneView(sim, [a, b, c, d], 10_000);
      expect(logged(sim)).to.include('does not answer in time');
      for (const channel of [a, b, c, d]) {
        expect(seen.filter(({ host }) => host === channel.name).length).to.be.within(1, 6);
        const before = sim.now;
        await channel.close();
        expect(sim.now - before).to.be.below(2000);
        expect(sim.handles(channel)).to.equal(0);
      }
    }),
  );

  it(
    'does not blame the API server for a stall of its own',
    once(async (sim) => {
      list(sim, 'A');
      sim.kubernetes.delayMs = 6000;
      const [a] = await elastic(sim, 'A');
      sim.stall(a, 8000);
      await sim.sleep(9000);
      expect(logged(sim)).not.to.include('does not answer');
    }),
  );

  it(
    'asks seldom in a quiet group, less after failures, and as the server bids',
    once(async (sim) => {
      list(sim, 'ABC');
      await expectOneGroup(sim, await elastic(sim, 'ABC'));
      const countOver = async (answer) => {
        const seen = requests(sim, answer);
        await sim.sleep(60_000);
        return seen.length;
      };
      expect(await countOver(undefined)).to.be.within(3, 18);
      expect(await countOver(() => ({ status: 500, body: '' }))).to.be.within(3, 30);
      expect(await countOver(() => ({ status: 429, body: '', retryAfter: '40' }))).to.be.within(3, 6);
    }),
  );

  it(
    'takes the server, the namespace and the files from its options, and an IPv6 server from the variable',
    once(async (sim) => {
      sim.kubernetes.variables.set('KUBERNETES_SERVICE_HOST', 'fd00::1');
      sim.kubernetes.files.set('/t', 'mine').set('/c', 'my authority');
      const seen = requests(sim);
      await start(sim, 'tcp', 'A');
      expect(seen[0].server).to.eql({ host: 'fd00::1', port: 443 });
      const options = {
        api_host: 'api.test',
        api_port: 6443,
        namespace: 'shop',
        token_file: '/t',
        ca_file: '/c',
      };
      await start(sim, 'tcp', 'B', options);
      const request = seen.find(({ host }) => host === 'B');
      expect(request).to.deep.include({
        server: { host: 'api.test', port: 6443 },
        token: 'mine',
        ca: 'my authority',
      });
      expect(request.path).to.include('/namespaces/shop/pods?');
    }),
  );

  const MISTAKES = {
    'the default bind_addr': [{ bind_addr: undefined }, 'Set bind_addr'],
    'a port that the system chooses': [{ bind_port: 0 }, 'Set bind_port'],
    'a malformed selector': [{ discovery: 'kubernetes:app=a b' }, 'Correct the label selector "app=a b"'],
    'a path for a namespace': [{ namespace: '../x' }, "is not a namespace's name"],
    'a URL for a host': [{ api_host: 'https://api.test' }, 'only a name or an IP address'],
    'a token that is not mounted': [{ token_file: '/none' }, 'automountServiceAccountToken'],
    'a file that is no token': [{ token_file: SERVICE_ACCOUNT_FILES.ca }, 'holds more than a token'],
    'a start outside Kubernetes': [
      {},
      'KUBERNETES_SERVICE_HOST is not set',
      ({ variables }) => variables.clear(),
    ],
  };
  for (const [mistake, [properties, words, prepare]] of Object.entries(MISTAKES)) {
    it(
      `refuses ${mistake}`,
      once(
        async (sim) => {
          list(sim, 'AB');
          prepare?.(sim.kubernetes);
          const { code, message } = await rejection(elastic(sim, 'A', properties));
          expect(message).to.include(words);
          expect(code).to.equal('BAD_OPTION');
        },
        { errors: /./ },
      ),
    );
  }

  it(
    'stops a member on loopback even if the list comes after its first view',
    once(
      async (sim) => {
        list(sim, 'AB');
        sim.kubernetes.delayMs = 4000;
        const [a] = await start(sim, 'tcp', 'A', { bind_addr: undefined });
        const errors = recorded(a, 'error');
        await sim.until(() => errors.length > 0);
        expect(errors[0].message).to.include('status.podIP');
      },
      { errors: /./ },
    ),
  );
});
