import assert from 'node:assert/strict';
import type { Packet } from './packet.js';
import type { Simulation } from './simulation.js';

/** The fields of RAFT's headers that say something about its log. */
interface Observed {
  readonly type: string;
  readonly from: { term: number; disk: string; lineage: { clusterId: string; established: boolean } };
  readonly round?: number;
  readonly granted?: boolean;
  readonly commit?: number;
  readonly previous?: { term: number; index: number };
  readonly batches?: readonly { term: number; count: number }[];
}

/** What one leader has said. */
interface LeaderRecord {
  readonly term: number;
  readonly leader: string;
  /** The term of the entry at each index that it has named. */
  readonly terms: Map<number, number>;
  /** The commit indexes that it has announced, in order. */
  readonly commits: Set<number>;
}

/** Watches RAFT's messages for one vote and one leader per term, and the survival of what was committed. */
export class RaftChecker {
  /** By cluster and term. */
  readonly #records = new Map<string, Map<number, LeaderRecord>>();
  readonly #votes = new Map<string, string>();
  readonly #faults = new Set<string>();

  /** Starts to watch. Create it before the members start. */
  constructor(sim: Pick<Simulation, 'intercept'>) {
    sim.intercept((packet) => this.#observe(packet));
  }

  /** Throws if an invariant was broken. Returns how many terms had a leader. */
  verify(): number {
    const clusters = Array.from(this.#records.values(), (records) => [...records.values()]);
    for (const records of clusters) this.#checkCommits(records.sort((a, b) => a.term - b.term));
    assert.ok(this.#faults.size === 0, [...this.#faults].slice(0, 10).join('\n'));
    return clusters.flat().length;
  }

  #observe(packet: Packet): void {
    const header = packet.header('RAFT') as Observed | undefined;
    if (!header) return;
    const { type, from, round, granted, commit, previous, batches = [] } = header;
    if (round === 0 && (type === 'requestVote' || granted)) {
      const [voter, choice] = [
        `${packet.from} on disk ${from.disk} in term ${from.term}`,
        granted ? packet.recipient : packet.from,
      ];
      const first = this.#votes.get(voter) ?? choice;
      this.#votes.set(voter, first);
      if (first !== choice) this.#faults.add(`${voter} voted for ${first} and for ${choice}`);
    }
    // Until it is established, a founding may be replaced by another.
    if (commit === undefined || !from.lineage.established) return;

    const { leader, terms, commits } = this.#recordOf(packet.from, from);
    if (leader !== packet.from)
      this.#faults.add(`Term ${from.term} has two leaders: ${leader} and ${packet.from}`);
    commits.add(commit);
    if (!previous) return;
    let { index } = previous;
    terms.set(index, previous.term);
    for (const { term, count } of batches) terms.set((index += count), term);
  }

  #recordOf(leader: string, { term, lineage }: Observed['from']): LeaderRecord {
    const records = this.#records.get(lineage.clusterId) ?? new Map<number, LeaderRecord>();
    const record = records.get(term) ?? { term, leader, terms: new Map(), commits: new Set() };
    this.#records.set(lineage.clusterId, records.set(term, record));
    return record;
  }

  #checkCommits(records: readonly LeaderRecord[]): void {
    const decided = new Map<number, number>();
    let committed = 0;
    for (const { term, terms, commits } of records) {
      // The first is what it knew before it led.
      for (const commit of [...commits].slice(1))
        if ((terms.get(commit) ?? term) < term)
          this.#faults.add(`The leader of term ${term} committed ${commit}, of an older term, by counting`);
      for (const [index, at] of terms)
        if ((decided.get(index) ?? at) !== at || (index <= committed && at === term))
          this.#faults.add(`The leader of term ${term} has replaced the committed entry ${index}`);
      committed = [...commits].reduce((most, commit) => Math.max(most, commit), committed);
      for (const [index, at] of terms) if (index <= committed) decided.set(index, at);
    }
  }
}
