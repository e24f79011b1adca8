import { majorityOf } from '../../lib/consensus/index.js';
import { QuorateError } from '../../lib/core/errors.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { ReplicaHeader } from './common/messages.js';
import { RecentChecksums } from './recent-checksums.js';
import { TICK_MS } from './leader/session-expiry.js';

const INQUIRY_TICKS = 8;

interface Inquiry {
  readonly index: number;
  readonly checksum: number;
  readonly answers: Map<string, number>;
  ticks: number;
}

/** Compares the checksum of our outcomes with the voters', and stops this member if it is the odd one out. */
export class Auditor {
  readonly #checksums = new RecentChecksums();
  #confirmed: number | undefined;
  #inquiry: Inquiry | undefined;

  constructor(
    private readonly stack: Stack<ReplicaHeader>,
    private readonly standing: () => {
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
    this.#confirmed = this.#inquiry = undefined;
  }

  tick(): void {
    const { stack } = this;
    const { voters, leader, clusterId = '' } = this.standing();
    const index = this.#checksums.latestIndex;
    const checksum = this.#checksums.at(index);
    if (this.#inquiry && ++this.#inquiry.ticks > INQUIRY_TICKS + roundTripTicks(stack, TICK_MS))
      this.#inquiry = undefined;
    if (checksum === undefined || checksum === this.#confirmed || leader === undefined) return;
    const inquiry = (this.#inquiry ??= {
      index,
      checksum,
      answers: new Map([[stack.name, checksum]]),
      ticks: 0,
    });
    for (const voter of voters) {
      const peer = inquiry.answers.has(voter) ? undefined : stack.service('link').peer(voter);
      if (peer) stack.send(peer, 'urgent', { type: 'audit', clusterId, index: inquiry.index });
    }
    this.#judge(inquiry);
  }

  onAudit(from: Member, clusterId: string, index: number): void {
    const checksum = this.#checksums.at(index);
    if (checksum === undefined || clusterId !== this.standing().clusterId) return;
    this.stack.send(from, 'urgent', { type: 'audited', clusterId, index, checksum });
  }

  onAudited({ name }: Member, clusterId: string, index: number, checksum: number): void {
    if (this.#inquiry?.index !== index || clusterId !== this.standing().clusterId) return;
    this.#inquiry.answers.set(name, checksum);
    this.#judge(this.#inquiry);
  }

  /** A majority is right. If all have answered and there is none, the leader is. */
  #judge({ index, checksum, answers }: Inquiry): void {
    const { voters, leader = '' } = this.standing();
    const values = voters.flatMap((voter) => answers.get(voter) ?? []);
    const common = values.find(
      (value) => values.filter((other) => other === value).length >= majorityOf(voters.length),
    );
    const right = common ?? (values.length === voters.length ? answers.get(leader) : undefined);
    if (right === undefined) return;
    this.#inquiry = undefined;
    this.#confirmed = right;
    if (right === checksum) return;
    const others = voters.filter((voter) => answers.get(voter) === right).join(', ');
    throw new QuorateError(
      'DIVERGED',
      `By log index ${index}, a machine here gave other results than at ${others}. If its code has changed, put the old code back, or put the change behind a new "version". If not, an apply may throw, or use a clock, randomness or IO, at some members only. Correct it, and restart this member with an empty data directory.`,
    );
  }
}
