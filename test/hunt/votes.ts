import { hardStateCodec } from '../../lib/consensus/index.js';
import { recordFileCodec } from '../../lib/storage/record-file.js';

/**
 * A vote must be on the medium before it leaves. Pre-votes make it so rare for a forgotten one to be cast twice
 * that waiting for two leaders would not show it.
 */
export function watchVotes({ sim, plan, fail }) {
  if (plan.world !== 'raft') return;
  sim.intercept((packet) => {
    const { type, round, granted, from } = packet.header('RAFT') ?? {};
    if (round !== 0 || !(granted || type === 'requestVote')) return;
    const record = sim.disk(packet.from).durable(`quorate-data/${packet.from}/ballot`);
    const { value } = recordFileCodec.decode(record.subarray(record.indexOf('\n') + 1));
    const { term, vote } = value ? hardStateCodec.decode(value) : { term: 0 };
    const choice = granted ? packet.recipient : packet.from;
    if (term < from.term || (term === from.term && vote !== choice))
      fail(
        new Error(
          `${packet.from} voted for ${choice} in term ${from.term}, and its disk says ${vote} in term ${term}.`,
        ),
      );
  });
}
