import { simulate } from 'quorate/testing';
import { keysOf, rowsAtSizes } from './rows.js';

const SIZES = [10, 30, 100];
const SETTLE_MS = 5000;

/** Heartbeats, and the coordinator's searches for other parts, are sent whether or not the view changes. */
function isPeriodic(packet, joiner) {
  const inquiry = packet.header('TCPPING');
  if (!inquiry) return packet.header('FD_ALL') !== undefined;
  return (inquiry.type === 'ask' ? packet.from : packet.to) !== joiner;
}

/** What is sent because of `change`, until every member has the new view. */
async function messagesUntilView(sim, names, change, joiner) {
  await sim.sleep(SETTLE_MS);
  let messages = 0;
  const stopCounting = sim.intercept((packet) => {
    if (!isPeriodic(packet, joiner)) messages++;
  });
  await change();
  await sim.until(() => names.every((name) => sim.channel(name).view?.members.length === names.length));
  stopCounting();
  return messages;
}

const viewChanges = (size) =>
  simulate({ seed: 1 }, async (sim) => {
    const names = Array.from({ length: size }, (_, place) => `m${place}`);
    // As in a real group of this size, members are told of only a few others.
    await sim.cluster('tcp', names, {
      properties: { hosts: '127.0.0.1:7800,127.0.0.1:7801,127.0.0.1:7802' },
    });
    const last = names.at(-1);
    const crash = await messagesUntilView(sim, names.slice(0, -1), () => sim.crash(last));
    const join = await messagesUntilView(sim, names, () => sim.restart(last), last);
    return { [`growth.views.crash.${size}`]: crash, [`growth.views.join.${size}`]: join };
  });

export const rows = [
  { label: 'Simulated view change after a crash', prefix: 'growth.views.crash' },
  { label: 'Simulated view change for a join', prefix: 'growth.views.join' },
].flatMap((row) => rowsAtSizes(SIZES, 'members', { ...row, unit: 'messages' }));

export const trials = [
  {
    system: 'Quorate',
    group: 'simulated view changes',
    figures: keysOf(rows),
    async launch() {
      const figures = {};
      for (const size of SIZES) Object.assign(figures, await viewChanges(size));
      return figures;
    },
  },
];
