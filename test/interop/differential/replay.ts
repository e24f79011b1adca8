import { inspect } from 'node:util';
import { expect } from 'chai';
import { Player, sorted } from './player.js';

/** Plays a recorded script, and fails at the first step that any client sees differently. */
export async function replay(addresses, script, label) {
  const player = await Player.start(addresses);
  try {
    for (const [place, { expected, ...step }] of script.entries()) {
      const received = await player.play(step);
      const comparable = step.send?.[0].op === 'closeSession' ? withEventsSorted : (lists) => lists;
      const shown = inspect(step, { depth: null, maxStringLength: 80, breakLength: 160 });
      expect(comparable(received), `${label}, step ${place}: ${shown}\n`).to.eql(comparable(expected));
    }
  } finally {
    await player.close();
  }
}

/** A session's ephemeral nodes go in no particular order. Replies keep their places among the events. */
const withEventsSorted = (lists) =>
  lists.map((arrivals) => {
    const events = sorted(arrivals.filter(({ op }) => op === 'event'));
    return arrivals.map((arrival) => (arrival.op === 'event' ? events.shift() : arrival));
  });
