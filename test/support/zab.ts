import { openStorage } from '../../lib/storage/open/open-storage.js';
import { epochsCodec } from '../../lib/consensus/index.js';
import { carries, headerOf } from './consensus.js';

export const statesOf = (channels) => channels.map((channel) => channel.status().state);
export const zxidOf = (channel) => BigInt(channel.status().zxid);

/** Opens the data directory of a member that is down. */
export async function withStorage(sim, { name }, cluster, use) {
  const clock = {
    now: () => sim.now,
    after(delayMs, action) {
      let isCancelled = false;
      void sim.sleep(delayMs).then(() => isCancelled || action());
      return { cancel: () => (isCancelled = true) };
    },
    atTurnEnd: (action) => void sim.sleep(0).then(action),
  };
  const log = { info() {}, warn() {} };
  const storage = await openStorage(
    { clock, random: sim.random, disk: sim.disk(name).mount(clock), log },
    {
      directory: `quorate-data/${name}`,
      owner: { protocol: 'ZAB', cluster, member: name },
      segmentBytes: 8_000_000,
      failed() {},
    },
  );
  const result = await use(storage);
  await storage.close();
  return result;
}

/** The epochs and the end of the log, as a crash has left them. */
export const onDisk = (sim, channel) =>
  withStorage(sim, channel, channel.status().cluster, ({ hardState, log }) => ({
    ...epochsCodec.decode(hardState.read()),
    last: log.last,
    mayBeShort: log.mayBeShort,
    records: Array.from({ length: log.last.index - log.base.index }, (_, at) =>
      log.recordAt(log.base.index + at + 1),
    ),
  }));

/** How each synchronisation of this member began. */
export function syncsOf(sim, { name }) {
  const ways = [];
  sim.intercept((packet) => {
    if (packet.to === name && carries(packet, 'diff', 'trunc', 'snap') && !headerOf(packet).piece?.number)
      ways.push(headerOf(packet).type);
  });
  return ways;
}
