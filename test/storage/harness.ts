import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { realDisk } from '../../lib/runtime/disk.js';
import { SimulatedDisk } from '../../lib/simulation/disk.js';
import { openStorage } from '../../lib/storage/open/open-storage.js';
import { MemoryDisk } from '../../lib/storage/memory/memory-disk.js';

export const owner = { protocol: 'raft', cluster: 'orders', member: 'A' };

export function seededRandom(seed) {
  let state = seed;
  const fraction = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
  const below = (limit) => Math.floor(fraction() * limit);
  return { fraction, below, bytes: (length) => Buffer.from(Array.from({ length }, () => below(256))) };
}

export const realClock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return { cancel: () => clearTimeout(timer) };
  },
  atTurnEnd: (action) => void setImmediate(action),
};

/** Time passes only in `step`, so a test decides exactly how far the disk has got. */
class SteppedClock {
  #now = 0;
  #timers = [];

  now = () => this.#now;
  wallTime = () => this.#now;
  atTurnEnd = (action) => void this.after(0, action);

  after(delayMs, action) {
    const timer = { at: this.#now + delayMs, action };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return { cancel: () => void (this.#timers = this.#timers.filter((other) => other !== timer)) };
  }

  /** Runs the next timer and all the promises that follow from it. False if there is none. */
  async step() {
    await nextTurn();
    const timer = this.#timers.shift();
    if (!timer) return false;
    this.#now = timer.at;
    timer.action();
    await nextTurn();
    return true;
  }
}

/** A data directory on some disk, with a record of what its storage has reported. */
class Bench {
  failures = [];
  warnings = [];
  #opened = [];

  constructor(directory, clock, seed) {
    this.directory = directory;
    this.clock = clock;
    this.random = seededRandom(seed);
  }

  path = (name) => join(this.directory, name);

  opening(options = {}) {
    const ignore = () => {};
    const log = { info: ignore, warn: (_fields, message) => this.warnings.push(message) };
    return openStorage(
      { disk: this.mount(), clock: this.clock, random: this.random, log },
      {
        directory: this.directory,
        owner,
        segmentBytes: 1024,
        failed: (error) => this.failures.push(error),
        ...options,
      },
    );
  }

  async open(options) {
    const storage = await this.run(this.opening(options));
    this.#opened.push(storage);
    return storage;
  }

  async reopen(storage, options) {
    await this.run(storage.close());
    return this.open(options);
  }

  async closeAll() {
    for (const storage of this.#opened) await this.run(storage.close());
  }

  async names(prefix = '') {
    return (await this.run(this.mount().list(this.directory)))
      .filter((name) => name.startsWith(prefix))
      .sort();
  }

  async readFile(name) {
    const file = await this.run(this.mount().open(this.path(name), 'read'));
    const bytes = await this.run(file.read(0, await this.run(file.size())));
    await this.run(file.close());
    return bytes;
  }

  async writeFile(name, bytes) {
    await this.run(this.mount().makeDirectory(this.directory));
    const file = await this.run(this.mount().open(this.path(name), 'create'));
    await this.run(file.write(0, [Buffer.from(bytes)]));
    await this.run(file.close());
  }

  async contents() {
    const contents = {};
    for (const name of await this.names()) contents[name] = await this.readFile(name);
    return contents;
  }

  durable(log) {
    return this.run(
      new Promise((resolve) => {
        log.onDurable = () => log.durableIndex === log.last.index && resolve();
        log.onDurable();
      }),
    );
  }

  async snapshot(storage, position, chunks = [Buffer.from(`state at ${position.index}`)]) {
    const writer = storage.snapshots.create(position, Buffer.from('voters'));
    await this.run(writer.write(chunks));
    return this.run(writer.commit());
  }

  async readChunks(reader) {
    const chunks = [];
    for (let next; (next = await this.run(reader.nextChunks())).length > 0;) chunks.push(...next);
    await this.run(reader.close());
    return chunks;
  }
}

class RealTimeBench extends Bench {
  constructor(disk, directory) {
    super(directory, realClock, 1);
    this.mount = () => disk;
  }

  run = (promise) => promise;
}

export class MemoryBench extends RealTimeBench {
  constructor() {
    super(new MemoryDisk(), 'data/A');
  }
}

export class RealBench extends RealTimeBench {
  constructor() {
    super(realDisk, join(mkdtempSync(join(tmpdir(), 'quorate-storage-')), 'data', 'A'));
  }

  async closeAll() {
    await super.closeAll();
    rmSync(join(this.directory, '..', '..'), { recursive: true });
  }
}

export class SimulatedBench extends Bench {
  constructor(seed = 1) {
    super('/data/A', new SteppedClock(), seed);
    this.disk = new SimulatedDisk(this.random);
  }

  mount = () => this.disk.mount(this.clock);

  async until(condition) {
    while (!condition()) {
      if (!(await this.clock.step()) && !condition()) throw new Error('nothing is left to happen');
    }
  }

  async run(promise) {
    let settled = false;
    const settle = () => (settled = true);
    promise.then(settle, settle);
    await this.until(() => settled);
    return promise;
  }

  async settle() {
    while (await this.clock.step());
  }
}

export const record = (index, { term = 1, count = 1, data = `command ${index} of term ${term};` } = {}) => ({
  index,
  count,
  term,
  time: 1_700_000_000_000 + index,
  kind: index % 256,
  data: Buffer.from(data),
});

export const endOf = ({ term, index, count }) => ({ term, index: index + count - 1 });

export function appendSome(log, number, options) {
  return Array.from({ length: number }, () => {
    const next = record(log.last.index + 1, options);
    log.append(next);
    return next;
  });
}

export function recordsOf(log) {
  const records = [];
  for (let next = log.recordAt(log.base.index + 1); next; next = log.recordAt(next.index + next.count)) {
    records.push(next);
  }
  return records;
}

export async function rejection(promise, code) {
  const error = await promise.then(
    () => expect.fail(`expected a rejection with ${code}`),
    (reason) => reason,
  );
  expect(error.code, error.message).to.equal(code);
  return error;
}
