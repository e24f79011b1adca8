import assert from 'node:assert/strict';
import type { Packet } from './packet.js';
import type { Simulation } from './simulation.js';

interface Zxid {
  readonly epoch: number;
  readonly counter: number;
}

/** The fields of ZAB's headers that say something about its history. */
interface Observed {
  readonly type: string;
  readonly from: { readonly term: number; readonly lineage: { clusterId: string; established: boolean } };
  readonly hasEpoch?: boolean;
  readonly previous?: Zxid;
  readonly commit?: Zxid;
  readonly credentials?: { readonly epoch: number; readonly zxid: Zxid };
  readonly batches?: readonly { term: number; count: number; time: number; bytes: number }[];
}

const isBefore = (a: Zxid, b: Zxid): boolean => (a.epoch - b.epoch || a.counter - b.counter) < 0;

const textOf = ({ epoch, counter }: Zxid): string => `(${epoch}, ${counter})`;

/** What the leaders of one cluster have said. */
class ClusterRecord {
  readonly leaders = new Map<number, string>();
  /** By its first zxid, each batch and the zxid that it follows. */
  readonly batches = new Map<string, string>();
  /** The zxid after which each epoch began. */
  readonly origins = new Map<number, Zxid>();
  /** The highest counter that was announced as committed, by epoch. */
  readonly commits = new Map<number, number>();
  /** The latest zxid that the leader of each epoch announced as committed. */
  readonly announced = new Map<number, Zxid>();
}

/** Watches ZAB's messages for one leader per epoch, primary order, and the survival of what was committed. */
export class ZabChecker {
  readonly #records = new Map<string, ClusterRecord>();
  readonly #faults: string[] = [];

  /** Starts to watch. Create it before the members start. */
  constructor(sim: Pick<Simulation, 'intercept'>) {
    sim.intercept((packet) => this.#observe(packet));
  }

  /** Throws if an invariant was broken. Returns how many epochs had a commit. */
  verify(): number {
    const records = [...this.#records.values()];
    const faults = [...this.#faults, ...records.flatMap((record) => this.#lostCommits(record))];
    assert.ok(faults.length === 0, faults.slice(0, 10).join('\n'));
    return records.reduce((sum, { commits }) => sum + commits.size, 0);
  }

  #observe(packet: Packet): void {
    const header = packet.header('ZAB') as Observed | undefined;
    if (header?.credentials) this.#checkClaim(packet.from, header.from, header.credentials);
    // Until it is established, a founding may be replaced by another.
    if (!header?.commit || header.hasEpoch === false || !header.from.lineage.established) return;
    const { from, commit, previous, batches = [] } = header;
    const record = this.#records.get(from.lineage.clusterId) ?? new ClusterRecord();
    this.#records.set(from.lineage.clusterId, record);

    this.#agree(record.leaders, from.term, packet.from, `Epoch ${from.term} has two leaders`);
    if (commit.epoch > 0)
      record.commits.set(commit.epoch, Math.max(commit.counter, record.commits.get(commit.epoch) ?? 0));

    if (!isBefore(commit, record.announced.get(from.term) ?? commit)) record.announced.set(from.term, commit);

    let before = previous as Zxid;
    for (const { term: epoch, count, time, bytes } of batches) {
      if (epoch < before.epoch || epoch > from.term)
        this.#faults.push(`The leader of epoch ${from.term} sent epoch ${epoch} after ${textOf(before)}`);
      const first = { epoch, counter: epoch === before.epoch ? before.counter + 1 : 0 };
      const batch = `${count} commands of ${bytes} B at ${time}, after ${textOf(before)}`;
      this.#agree(record.batches, textOf(first), batch, `${textOf(first)} names two proposals`);
      if (first.counter === 0) record.origins.set(epoch, before);
      before = { epoch, counter: first.counter + count - 1 };
    }
  }

  /** A member that claims an epoch beats members of older epochs in an election, so it must hold that epoch's history. */
  #checkClaim(
    member: string,
    { lineage }: Observed['from'],
    { epoch, zxid }: { epoch: number; zxid: Zxid },
  ): void {
    const origin = this.#records.get(lineage.clusterId)?.origins.get(epoch);
    if (origin && isBefore(zxid, origin))
      this.#faults.push(
        `${member} claims epoch ${epoch}, which began at ${textOf(origin)}, with only ${textOf(zxid)}`,
      );
  }

  #agree<Key>(known: Map<Key, string>, key: Key, value: string, fault: string): void {
    const first = known.get(key) ?? value;
    known.set(key, first);
    if (first !== value) this.#faults.push(`${fault}: ${first}, and ${value}`);
  }

  /**
   * Every epoch must begin after all that earlier leaders committed, even if they committed it later. Older proposals
   * that a later leader commits count only against an epoch that has committed too: any other may have been given up.
   */
  #lostCommits({ origins, commits, announced }: ClusterRecord): string[] {
    return [...origins].flatMap(([epoch, origin]) => {
      const owed = commits.has(epoch)
        ? Array.from(commits, ([earlier, counter]) => ({ epoch: earlier, counter }))
        : [...announced].flatMap(([leader, commit]) => (leader <= epoch ? commit : []));
      return owed
        .filter((commit) => commit.epoch > 0 && commit.epoch < epoch && isBefore(origin, commit))
        .map(
          (commit) => `Epoch ${epoch} began at ${textOf(origin)}, without the committed ${textOf(commit)}`,
        );
    });
  }
}
