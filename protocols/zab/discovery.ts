import type { Supporters } from '../../lib/consensus/franchise.js';
import type { Member } from '../../lib/core/member.js';
import { compareHistories, type ZabContext } from './context.js';
import { NO_ATTEMPT, type Header, type ToLeader } from './messages.js';
import { NO_ZXID } from './zxid.js';

const MOST_PROMISE_TIMEOUTS = 128;

/** A follower's latest word in discovery. */
export interface Applicant {
  readonly member: Member;
  readonly header: Header<'followerInfo' | 'ackEpoch'>;
  readonly payload: Buffer;
  isLost: boolean;
  silentTicks: number;
}

export interface Mandate {
  readonly office: number;
  readonly succeeds: number;
  /** The new epoch must be above this, whoever answers. */
  readonly afterEpoch: number;
}

/**
 * The first phase of LEADING: picks an epoch above that of a majority, and has a majority promise it. Whatever
 * was committed is with one of that majority, so if none of them is ahead of us, we have it all.
 */
export class Discovery {
  readonly #applicants = new Map<string, Applicant>();
  #epoch: number | undefined;
  #isEpochDurable = false;
  #ticks = 0;
  #hasEnded = false;

  constructor(
    private readonly zab: ZabContext,
    private readonly mandate: Mandate,
    private readonly succeeded: (promisers: Supporters, applicants: readonly Applicant[]) => void,
  ) {
    this.#pingAll();
    this.#advance();
  }

  receive(member: Member, header: ToLeader, payload: Buffer): void {
    const known = this.#applicants.get(member.name);
    if (header.type !== 'followerInfo' && header.attempt !== known?.header.attempt) return;
    if (known) known.silentTicks = 0;
    if (header.type !== 'followerInfo' && header.type !== 'ackEpoch') return;
    if (header.type === 'ackEpoch') this.zab.leaderClock.heardFromElector(header.time);
    const applicant = { member, header, payload, isLost: false, silentTicks: 0 };
    this.#applicants.set(member.name, applicant);
    this.#inform(applicant);
    this.#advance();
  }

  linkReset(name: string): void {
    const applicant = this.#applicants.get(name);
    if (applicant) applicant.isLost = true;
    const peer = this.zab.link.peer(name);
    if (peer) this.#ping(peer);
  }

  /** False if there is no hope of a majority, or it has waited too long for a disk. */
  tick(): boolean {
    const { franchise, timeoutTicks } = this.zab;
    for (const applicant of this.#applicants.values()) applicant.silentTicks++;
    this.#pingAll();
    if (++this.#ticks <= timeoutTicks) return true;
    const hopeful = this.#supporters(
      (applicant) =>
        applicant.silentTicks <= timeoutTicks &&
        (applicant.header.type === 'ackEpoch' ? this.#hasPromised(applicant) : this.#mayAccept(applicant)),
    );
    return franchise.isMajority(hopeful) && !this.#givesUpOnDisks();
  }

  end(): void {
    this.#hasEnded = true;
  }

  /** A disk that hangs must not hold the others here, and one that is only slow must get its time in the end. */
  #givesUpOnDisks(): boolean {
    const { zab } = this;
    const others = new Map(this.#supporters((applicant) => this.#hasPromised(applicant)));
    others.delete(zab.stack.name);
    const promiseTicks = Math.max(zab.promiseTicks, 2 * zab.timeoutTicks);
    // If the others are a majority, they can do without us.
    if (!zab.franchise.isMajority(others) && this.#ticks <= promiseTicks) return false;
    zab.promiseTicks = Math.min(2 * promiseTicks, MOST_PROMISE_TIMEOUTS * zab.timeoutTicks);
    const whose = this.#isEpochDurable ? "The other voters' disks have" : "This member's disk has";
    zab.stack.log.warn({}, `${whose} not stored the new epoch in time, so there will be another election.`);
    return true;
  }

  #advance(): void {
    const { zab } = this;
    if (this.#hasEnded) return;
    if (this.#epoch === undefined) {
      if (zab.franchise.isMajority(this.#supporters(() => true))) this.#pickEpoch();
      return;
    }
    const promisers = this.#supporters((applicant) => this.#hasPromised(applicant));
    if (!this.#isEpochDurable || !zab.franchise.isMajority(promisers)) return;
    zab.promiseTicks = 2 * this.#ticks;
    this.succeeded(promisers, [...this.#applicants.values()]);
  }

  /** Followers store it while we do. Should we crash first, their promises are just never counted. */
  #pickEpoch(): void {
    const { state } = this.zab;
    const theirs = Array.from(this.#applicants.values(), ({ header }) => header.from.term);
    this.#epoch = Math.max(state.acceptedEpoch, this.mandate.afterEpoch, ...theirs) + 1;
    state.accept(this.#epoch);
    for (const applicant of this.#applicants.values()) this.#inform(applicant);
    this.zab.whenEpochsDurable(() => {
      this.#isEpochDurable = true;
      this.#advance();
    });
  }

  #mayAccept({ header }: Applicant): boolean {
    return header.from.term <= (this.#epoch ?? Infinity);
  }

  #hasPromised({ header }: Applicant): boolean {
    return (
      header.type === 'ackEpoch' &&
      header.isPromise &&
      header.from.term === this.#epoch &&
      compareHistories(header.credentials, this.zab.credentials) <= 0
    );
  }

  #supporters(counts: (applicant: Applicant) => boolean): Supporters {
    const supporters = this.zab.franchise.ownSupport();
    for (const [name, applicant] of this.#applicants)
      if (counts(applicant)) supporters.set(name, applicant.header.from);
    return supporters;
  }

  #inform(applicant: Applicant): void {
    const { member, header } = applicant;
    if (this.#epoch !== undefined && header.type === 'followerInfo' && this.#mayAccept(applicant))
      this.zab.send(member, { type: 'leaderInfo', from: this.zab.from, attempt: header.attempt });
  }

  #pingAll(): void {
    for (const peer of this.zab.link.peers()) this.#ping(peer);
  }

  #ping(peer: Member): void {
    const { zab } = this;
    const applicant = this.#applicants.get(peer.name);
    zab.send(peer, {
      type: 'ping',
      from: zab.from,
      attempt: applicant?.header.attempt ?? NO_ATTEMPT,
      isLost: applicant?.isLost ?? false,
      office: this.mandate.office,
      hasEpoch: false,
      succeeds: this.mandate.succeeds,
      founders: zab.franchise.proposedFounders,
      commit: NO_ZXID,
      round: 0,
      time: 0,
      failuresTolerated: 0,
    });
  }
}
