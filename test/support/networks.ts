import { expect } from 'chai';
import { Counter, Lock } from '../../lib/index.js';
import { inbox, join, leaderFirst, memberOf, oneView, recorded } from './sim.js';

export const GROUP_STACKS = ['tcp', 'udp', 'sequencer'];
export const CONSENSUS_STACKS = ['raft', 'zab', 'elastic'];

/** Each way takes half of the round trip, and up to `jitter` of that more or less. */
export function setRoundTrip(sim, roundTripMs, jitter = 0) {
  sim.network.delayMs = [(roundTripMs / 2) * (1 - jitter), (roundTripMs / 2) * (1 + jitter)];
}

/** Every member gets a multicast and a unicast from every other. */
export async function exchange(sim, channels) {
  const inboxes = channels.map(inbox);
  const tag = sim.now;
  for (const from of channels)
    for (const to of [undefined, ...channels.map(memberOf)])
      await from.send(`${tag} ${from.name} to ${to?.name ?? 'all'}`, to && { to });
  await sim.until(() =>
    inboxes.every(
      (texts) => texts.filter((text) => text.startsWith(`${tag} `)).length === 2 * channels.length,
    ),
  );
}

/** Every member writes, and reads what all have written. */
export async function writeAndRead(channels) {
  const counters = channels.map((channel) => new Counter(channel, 'count'));
  const latest = Math.max(...(await Promise.all(counters.map((counter) => counter.add(1)))));
  expect(await Promise.all(counters.map((counter) => counter.get()))).to.deep.equal(
    counters.map(() => latest),
  );
}

/** A group's whole life with default settings. `step` is told the name of each part that has ended. */
export async function liveOnSlowLink(
  sim,
  { stack, size, roundTripMs, jitter, secret, turnsSlow, silently, step = (name) => name },
) {
  const hasConsensus = CONSENSUS_STACKS.includes(stack);
  const names = [...'ABCDE'.slice(0, size)];
  if (!turnsSlow) setRoundTrip(sim, roundTripMs, jitter);
  let channels = await sim.cluster(stack, names, { properties: { secret } });
  step('form');
  const views = channels.map((channel) => recorded(channel, 'view'));
  setRoundTrip(sim, roundTripMs, jitter);
  await exchange(sim, channels);
  if (hasConsensus) await writeAndRead(channels);
  step('serve');
  expect(views.flat()).to.deep.equal([]);

  const hosts = names.map((_, place) => `127.0.0.1:${7800 + place}`);
  const roles = { raft: { learner: true, members: names }, elastic: { min_members: size } };
  const properties = { hosts, bind_port: 7810, secret, ...roles[stack === 'zab' ? 'raft' : stack] };
  const joiner = await join(sim, stack, 'J', { properties });
  channels = [...channels, joiner];
  // Writes go on, so that the joiner is always a round trip behind.
  const load = { isOn: hasConsensus, writes: [] };
  void (async () => {
    for (; load.isOn; await sim.sleep(100)) load.writes.push(new Counter(channels[0], 'load').add(1));
  })();
  await oneView(sim, channels);
  if (hasConsensus) await leaderFirst(sim, channels);
  load.isOn = false;
  await Promise.all(load.writes);
  await exchange(sim, channels);
  step('join');

  let first = sim.channel(joiner.view.coordinator.name);
  if (hasConsensus) {
    const [leader, holder] = await leaderFirst(sim, channels);
    const { term } = leader.status();
    await new Lock(holder, 'lock').run(async ({ signal }) => {
      await sim.sleep(12_000);
      expect(signal.aborted, 'the lock was lost').to.equal(false);
    });
    expect(leader.status()).to.include({ role: 'leader', term, failuresTolerated: (size - 1) >> 1 });
    step('lock');
    first = leader;
  }

  sim.crash(first, { silently });
  channels = channels.filter((channel) => channel !== first);
  if (hasConsensus) await writeAndRead(channels);
  await oneView(sim, channels);
  step('failover');
  await exchange(sim, channels);

  const [leaver, ...rest] = hasConsensus ? [joiner, ...channels.filter((one) => one !== joiner)] : channels;
  await leaver.close();
  await oneView(sim, rest);
  if (hasConsensus) await writeAndRead(rest);
  step('leave');
}
