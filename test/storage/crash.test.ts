import { isDeepStrictEqual } from 'node:util';
import { expect } from 'chai';
import { endOf, record, recordsOf, SimulatedBench } from './harness.js';

const SEEDS = Number(process.env.STORAGE_SEEDS ?? 150);
const LIVES = 6;
const ORIGIN = { term: 0, index: 0 };

const chunksAt = ({ term, index }) => [Buffer.from(`term ${term}`), Buffer.alloc(700, index)];

/** Uses a storage at random, as a protocol might, and keeps what a crash may leave. */
class Model {
  #bench;
  #random;
  #storage;
  #diskId;
  #term = 1;
  /** The records from the start or the latest reset on, compacted ones included. */
  #records = [];
  /** The logs that the disk may hold: this one, and each that was cut by a change not yet known to be durable. */
  #cutLogs = [];
  #durableIndex = 0;
  /** The last confirmed hard state, then those written since. */
  #hardStates = [undefined];
  /** The latest committed snapshot, and the one being written. */
  #snapshot = ORIGIN;
  #pendingSnapshot;

  constructor(bench) {
    this.#bench = bench;
    this.#random = bench.random;
  }

  /** Checks a storage that has just been opened, and goes on from what it holds. */
  adopt(storage) {
    const { log, hardState, snapshots, diskId } = storage;
    expect(diskId).to.equal((this.#diskId ??= diskId));
    expect(hardState.read()?.toString()).to.be.oneOf(this.#hardStates);
    const snapshot = snapshots.latest?.position ?? ORIGIN;
    expect([this.#snapshot, this.#pendingSnapshot]).to.deep.include(snapshot);

    const records = recordsOf(log);
    expect([log.base, ...records.map(endOf)], 'the log continues the snapshot').to.deep.include(snapshot);
    const isPartOf = (candidate) => {
      const start = candidate.findIndex(({ index }) => index === log.base.index + 1);
      return isDeepStrictEqual(records, candidate.slice(start, start + records.length));
    };
    const candidates = [this.#records, ...this.#cutLogs];
    expect(records.length === 0 || candidates.some(isPartOf), 'nothing made up or brought back').to.equal(
      true,
    );
    const installed =
      snapshot.index > 0 && !this.#records.some((it) => isDeepStrictEqual(endOf(it), snapshot));
    const resetWasDue = installed && !isDeepStrictEqual(snapshot, this.#storage?.log.base);
    for (const promised of resetWasDue ? [] : this.#records) {
      if (promised.index > Math.max(log.base.index, snapshot.index) && promised.index <= this.#durableIndex) {
        expect(log.recordAt(promised.index), 'a durable record').to.deep.equal(promised);
      }
    }
    expect(log.durableIndex).to.equal(log.last.index);

    this.#storage = storage;
    this.#records = records;
    this.#cutLogs = [];
    this.#durableIndex = log.durableIndex;
    this.#hardStates = [hardState.read()?.toString()];
    this.#snapshot = snapshot;
    this.#pendingSnapshot = undefined;
    this.#term++;
    log.onDurable = () => {
      this.#durableIndex = log.durableIndex;
      // Changes reach the disk in order, so a record past the snapshot vouches for the cuts before it.
      const newest = log.durableIndex > this.#snapshot.index && log.recordAt(log.durableIndex);
      if (newest) this.#cutLogs = this.#cutLogs.filter(({ replacedInTerm }) => replacedInTerm > newest.term);
    };
  }

  act() {
    const roll = this.#random.below(20);
    if (roll < 10) this.#append();
    else if (roll < 12) this.#truncate();
    else if (roll < 14) this.#vote();
    else if (roll < 16) this.#compact();
    else if (roll < 19)
      this.#saveSnapshot(this.#pick(this.#ends().filter(({ index }) => index > this.#snapshot.index)));
    else this.#installSnapshot();
  }

  #pick = (choices) => choices[this.#random.below(choices.length)];
  #ends = () => [this.#storage.log.base, ...recordsOf(this.#storage.log).map(endOf)];

  #append() {
    const { log } = this.#storage;
    const data = this.#random.bytes(this.#pick([0, 10, 10, 100, 600]));
    this.#records.push(
      record(log.last.index + 1, { term: this.#term, count: 1 + this.#random.below(3), data }),
    );
    log.append(this.#records.at(-1));
  }

  #cut(kept) {
    this.#cutLogs.push(Object.assign(this.#records, { replacedInTerm: ++this.#term }));
    this.#records = kept;
  }

  #truncate() {
    const committed = Math.max(this.#snapshot.index, this.#pendingSnapshot?.index ?? 0);
    const end = this.#pick(this.#ends().filter(({ index }) => index >= committed));
    if (!end) return;
    this.#cut(this.#records.filter(({ index }) => index <= end.index));
    this.#durableIndex = Math.min(this.#durableIndex, end.index);
    this.#storage.log.truncateAfter(end.index);
  }

  #vote() {
    const value = `vote ${++this.#term}`;
    this.#hardStates.push(value);
    this.#storage.hardState.write(Buffer.from(value), () =>
      this.#hardStates.splice(0, this.#hardStates.indexOf(value)),
    );
  }

  #compact() {
    this.#storage.log.compact(
      this.#pick(this.#ends().filter(({ index }) => index <= this.#snapshot.index)).index,
    );
  }

  #installSnapshot() {
    if (this.#pendingSnapshot) return;
    // A term of its own, and later records take a later one still, so the log never holds this position.
    const position = { term: this.#term + 1, index: this.#snapshot.index + 1 + this.#random.below(20) };
    this.#term += 2;
    this.#saveSnapshot(position, () => {
      this.#cut([]);
      this.#durableIndex = position.index;
      this.#storage.log.reset(position);
    });
  }

  #saveSnapshot(position, saved = () => {}) {
    if (!position || this.#pendingSnapshot) return;
    this.#pendingSnapshot = position;
    const writer = this.#storage.snapshots.create(position, Buffer.alloc(0));
    void writer.write(chunksAt(position));
    void writer.commit().then(() => {
      this.#snapshot = position;
      this.#pendingSnapshot = undefined;
      saved();
    });
  }

  async checkFiles() {
    const { snapshots } = this.#storage;
    expect(await this.#bench.names('snapshot')).to.have.length(snapshots.latest ? 1 : 0);
    if (snapshots.latest) {
      expect(await this.#bench.readChunks(snapshots.read())).to.deep.equal(
        chunksAt(snapshots.latest.position),
      );
    }
  }
}

/** A scanner now and then takes hold of one kind of file, just as it is changed. */
function scanSometimes({ disk, random, clock }, { path }) {
  if (random.below(12) === 0) clock.after(random.below(8), disk.holdFiles(new RegExp(path.slice(0, 11))));
}

/** Lets this many changes through to the disk, and crashes just before the next. */
function crashAfter(bench, changes, crash) {
  const life = { over: false };
  bench.disk.beforeChange = (change) => {
    if (bench.disk.isWindows) scanSometimes(bench, change);
    if (changes-- > 0) return;
    life.over = true;
    bench.disk[crash]();
  };
  return life;
}

/** Undefined if the crash came first. */
async function openUnlessCrashed(bench, life, options) {
  let opened;
  const opening = bench.opening(options).finally(() => (opened = true));
  opening.catch(() => {});
  await bench.until(() => opened || life.over);
  return opened && opening;
}

async function liveAndCrash(seed, isWindows) {
  const bench = new SimulatedBench(seed);
  bench.disk.isWindows = isWindows;
  const { disk, random, clock } = bench;
  const model = new Model(bench);
  const options = { segmentBytes: [100, 1500, 20_000][seed % 3] };
  disk.shortWrites = seed % 4 === 0;

  for (let lives = 0; lives < LIVES; lives++) {
    const life = crashAfter(
      bench,
      random.below(random.below(4) ? 150 : 15),
      random.below(3) ? 'powerCut' : 'kill',
    );
    const storage = await openUnlessCrashed(bench, life, options);
    if (!storage) continue;
    model.adopt(storage);
    await model.checkFiles();
    const patience = 2 + random.below(40);
    while (!life.over) {
      do model.act();
      while (random.below(2));
      for (let steps = random.below(patience); steps > 0 && !life.over; steps--) await clock.step();
    }
  }
  disk.beforeChange = undefined;
  model.adopt(await bench.open(options));
  await model.checkFiles();
  expect(bench.failures).to.deep.equal([]);
}

for (const isWindows of [false, true])
  describe(`storage that crashes${isWindows ? ' on Windows, beside a scanner' : ''}`, () => {
    it('keeps all that it reported durable and brings back nothing that was cut, wherever it crashes', async () => {
      for (let seed = 1; seed <= (isWindows ? SEEDS / 3 : SEEDS); seed++) {
        await liveAndCrash(seed, isWindows).catch((error) => {
          error.message = `seed ${seed}: ${error.message}`;
          throw error;
        });
      }
    });

    it('opens after a power cut at each step of creation, of a first append and of closing', async () => {
      let finished = false;
      for (let changes = 0; !finished; changes++) {
        for (let seed = 1; seed <= 6; seed++) {
          const bench = new SimulatedBench(seed * 1000 + changes);
          bench.disk.isWindows = isWindows;
          const life = crashAfter(bench, changes, 'powerCut');
          const storage = await openUnlessCrashed(bench, life);
          storage?.log.append(record(1));
          void storage?.close();
          await bench.settle();
          finished = !life.over;
          bench.disk.beforeChange = undefined;

          const reopened = await bench.open();
          expect(reopened.log.last.index).to.be.within(storage?.log.durableIndex ?? 0, storage ? 1 : 0);
          if (storage) expect(reopened.diskId).to.equal(storage.diskId);
        }
      }
    });
  });
