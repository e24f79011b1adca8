import { majorityOf } from '../../lib/consensus/index.js';
import { QuorateError } from '../../lib/core/errors.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { ReplicaHeader } from './common/messages.js';

import { TICK_MS } from './common/timing.js';

/** Enough for some seconds of the busiest log. A member that is further behind is compared once it has caught up. */
export const KEPT_BATCHES = 16_384;

/**
 * The checksum after each of the latest batches. Writes are frequent and look-ups rare, so this is a ring with a linear
 * search.
 */
export class RecentChecksums {
  readonly #indexes = new Float64Array(KEPT_BATCHES);
  readonly #checksums = new Int32Array(KEPT_BATCHES);
  #recorded = 0;

  get latestIndex(): number {
    return this.#indexes[(this.#recorded - 1) % KEPT_BATCHES] ?? 0;
  }

  record(index: number, checksum: number): void {
    const slot = this.#recorded++ % KEPT_BATCHES;
    this.#indexes[slot] = index;
    this.#checksums[slot] = checksum;
  }

  at(index: number): number | undefined {
    return this.#checksums[this.#indexes.subarray(0, this.#recorded).indexOf(index)];
  }

  clear(): void {
    this.#recorded = 0;
  }
}

const COMPARISON_TICKS = 8;

interface Comparison {
  readonly index: number;
  readonly checksum: number;
  readonly answers: Map<string, number>;
  ticks: number;
}

/**
 * Compares the checksum of this member's outcomes with the voters', and stops this member if the majority's checksum
 * differs.
 */
export class DivergenceDetector {
  readonly #checksums = new RecentChecksums();
  #confirmed: number | undefined;
  #comparison: Comparison | undefined;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly status: () => {
      readonly voters: readonly string[];
      readonly leader: string | undefined;
      readonly clusterId: string | undefined;
    },
  ) {}

  record(index: number, checksum: number): void {
    this.#checksums.record(index, checksum);
  }

  reset(): void {
    this.#checksums.clear();
    this.#confirmed = this.#comparison = undefined;
  }

  tick(): void {
    const { stack } = this;
    const { voters, leader, clusterId = '' } = this.status();
    const index = this.#checksums.latestIndex;
    const checksum = this.#checksums.at(index);
    if (this.#comparison && ++this.#comparison.ticks > COMPARISON_TICKS + roundTripTicks(stack, TICK_MS))
      this.#comparison = undefined;
    if (checksum === undefined || checksum === this.#confirmed || leader === undefined) return;
    const comparison = (this.#comparison ??= {
      index,
      checksum,
      answers: new Map([[stack.name, checksum]]),
      ticks: 0,
    });
    for (const voter of voters) {
      const peer = comparison.answers.has(voter) ? undefined : stack.service('link').peer(voter);
      if (peer) stack.send(peer, 'urgent', { type: 'checksumRequest', clusterId, index: comparison.index });
    }
    this.#decide(comparison);
  }

  onRequest(from: Member, clusterId: string, index: number): void {
    const checksum = this.#checksums.at(index);
    if (checksum === undefined || clusterId !== this.status().clusterId) return;
    this.stack.send(from, 'urgent', { type: 'checksumReply', clusterId, index, checksum });
  }

  onReply({ name }: Member, clusterId: string, index: number, checksum: number): void {
    if (this.#comparison?.index !== index || clusterId !== this.status().clusterId) return;
    this.#comparison.answers.set(name, checksum);
    this.#decide(this.#comparison);
  }

  /**
   * The majority's checksum is taken as right. If all voters have answered and no majority agrees, the leader's
   * checksum is.
   */
  #decide({ index, checksum, answers }: Comparison): void {
    const { voters, leader = '' } = this.status();
    const values = voters.flatMap((voter) => answers.get(voter) ?? []);
    const common = values.find(
      (value) => values.filter((other) => other === value).length >= majorityOf(voters.length),
    );
    const right = common ?? (values.length === voters.length ? answers.get(leader) : undefined);
    if (right === undefined) return;
    this.#comparison = undefined;
    this.#confirmed = right;
    if (right === checksum) return;
    const others = voters.filter((voter) => answers.get(voter) === right).join(', ');
    throw new QuorateError(
      'DIVERGED',
      `By log index ${index}, a machine here gave other results than at ${others}. If its code has changed, put the old code back, or put the change behind a new "version". If not, an apply may throw, or use a clock, randomness or IO, at some members only. Correct it, and restart this member with an empty data directory.`,
    );
  }
}
