import assert from 'node:assert/strict';
import { SeededRandom } from '../../lib/simulation/random.js';

/** Runs a property for each of these seeds, and names the one that fails. */
export const seeded = (count, property) => () => {
  for (let seed = 1; seed <= count; seed++) {
    try {
      property(new SeededRandom(seed));
    } catch (error) {
      error.message = `Seed ${seed}: ${error.message}`;
      throw error;
    }
  }
};

/** A context in which this machine may hold `limit` bytes. It collects the events. */
export function contextFor(machine) {
  const context = {
    position: { term: 1, index: 1 },
    time: 1_800_000_000_000,
    expiryTime: 1_800_000_000_000,
    session: 1,
    version: machine.version ?? 1,
    limit: Infinity,
    events: [],
    emit: (event) => context.events.push(event),
    notify: () => undefined,
    hasListeners: true,
    foundedAt: 1_700_000_000_000,
    hasRoomFor: (bytes) => machine.heldBytes + bytes <= context.limit,
  };
  return context;
}

/** The result, or the code of a refusal for lack of room. */
export function outcomeOf(machine, context, command) {
  try {
    return machine.apply(command, context);
  } catch (error) {
    if (error.code !== 'STATE_FULL') throw error;
    return error.code;
  }
}

export function restored(machine, chunks) {
  for (const chunk of chunks) machine.restore(chunk);
  return machine;
}

/** Cursors that are opened at random moments, and read a few steps at a time. Each is checked at its end. */
export class OverlappingReads {
  completed = 0;
  #open = new Set();

  /** `open` gives `{ items, check(all), release() }`. */
  constructor(random, open) {
    Object.assign(this, { random, open });
  }

  step({ opening = 0.01, reading = 0.3, most = 3 } = {}) {
    const { random } = this;
    if (this.#open.size < 3 && random.chance(opening)) {
      const read = this.open();
      this.#open.add({ ...read, steps: read.items[Symbol.iterator](), all: [] });
    }
    for (const read of this.#open) {
      if (random.chance(0.0003)) this.#close(read);
      else if (random.chance(reading)) this.#read(read, random.integer(1, most));
    }
  }

  finish() {
    for (const read of this.#open) this.#read(read, Infinity);
  }

  #read(read, steps) {
    for (let next; steps-- > 0; read.all.push(next.value)) {
      if (!(next = read.steps.next()).done) continue;
      read.check(read.all);
      this.completed++;
      return this.#close(read);
    }
  }

  #close(read) {
    read.release();
    this.#open.delete(read);
  }
}

/** For `OverlappingReads`: a capture must restore to the machine as it is now, as far as `describe` tells. */
export function captureOf(machine, describe) {
  const expected = [describe(machine), machine.heldBytes];
  const { chunks, release } = machine.capture();
  const check = (all) => {
    const copy = restored(new machine.constructor(), all);
    assert.deepEqual([describe(copy), copy.heldBytes], expected);
  };
  return { items: chunks, check, release };
}
