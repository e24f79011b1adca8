/* The body of a test file for Jest and Vitest. test-runners.test.ts puts the imports before it. */
/* global quorate, testing, timers, expect */

const { cbor, Channel, Client, Counter, Lock, QuorateError, ReplicatedMap, Schedule } = quorate;

const opened = [];
async function connected(stack, options) {
  const channel = await Channel.open(stack, options);
  opened.push(channel);
  await channel.connect();
  return channel;
}

beforeEach(() => void timers.useFakeTimers({ now: 0 }));
afterEach(async () => {
  for (const channel of opened.splice(0).reverse()) await channel.close();
  timers.useRealTimers();
});

test('a lease and a TTL ignore the fake clock', async () => {
  const channel = await connected('node_modules/quorate/stacks/local.json');
  const map = new ReplicatedMap(channel, 'map');
  await map.set('key', { list: [1] }, { ttl: 600_000 });
  await new Lock(channel, 'lock').run(({ signal }) => {
    timers.advanceTimersByTime(86_400_000);
    timers.runAllTimers();
    expect(signal.aborted).toBe(false);
  });
  expect(await map.get('key')).toStrictEqual({ list: [1] });
  await expect(map.set('key', NaN)).rejects.toThrow(QuorateError);
});

test('a schedule runs by the real clock', async () => {
  const stop = new AbortController();
  const schedule = new Schedule(await connected('local'), 'each second', '* * * * * *');
  await schedule.run(({ dueAt }) => stop.abort(dueAt), { signal: stop.signal });
  expect(stop.signal.reason.getFullYear()).toBeGreaterThan(2000);
});

test('cbor takes clones, and dates from before and after the fake', () => {
  timers.useRealTimers();
  const real = new Date(7);
  timers.useFakeTimers();
  const codec = cbor();
  for (const value of [structuredClone({ list: [1, { a: 2 }] }), real, new Date(5)])
    expect(codec.decode(codec.encode(value))).toEqual(value);
});

test('a member with a disk and a secret serves a client', async () => {
  const secret = 'a secret that is long enough';
  const properties = { members: 'A', secret, data_dir: `data-${process.pid}` };
  const member = await connected('raft', { name: 'A', properties });
  await member.ready();
  const { port } = member.status().self.address;
  opened.push(await Client.connect(`127.0.0.1:${port}`, { secret }));
  expect(await new Counter(opened.at(-1), 'count').add(1)).toBe(1);
});

test('the simulator runs', () =>
  testing.simulate({ seed: 1 }, async (sim) => {
    const [member] = await sim.cluster('raft');
    expect(await new Counter(member, 'count').add(1)).toBe(1);
  }));
