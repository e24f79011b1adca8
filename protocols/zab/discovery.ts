import type { ElectionRules, Votes } from '../../lib/consensus/cluster/election-rules.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import type { LeaderClock } from '../../lib/consensus/log/leader-clock.js';
import type { Logger } from '../../lib/core/env.js';
import type { Member } from '../../lib/core/member.js';
import type { Epochs } from './epochs.js';
import { compareHistories, NO_ATTEMPT, type Header, type ToLeader } from './messages.js';
import { NO_ZXID } from './zxid.js';

/** The limit of the backoff for promises, in election timeouts. */
const MOST_PROMISE_TIMEOUTS = 128;

/** A follower in discovery, with its latest message. */
export interface JoiningFollower {
  readonly member: Member;
  readonly header: Header<'followerInfo' | 'ackEpoch'>;
  readonly payload: Buffer;
  mustRejoin: boolean;
  silentTicks: number;
}

export interface DiscoveryOptions {
  /** Numbers this member's attempts to lead. */
  readonly leadership: number;
  /** The epoch whose leader has handed over to this member, or `NO_EPOCH`. */
  readonly handoverEpoch: number;
  /** The new epoch must be above this, whoever answers. */
  readonly afterEpoch: number;
  /**
   * How long to wait for a majority to store the new epoch, if the usual time was too short. `Discovery` updates this.
   */
  readonly backoff: { ticks: number };
  /** The voters that this member would found a cluster with. */
  founders(): readonly string[];
  succeeded(promises: Votes, followers: readonly JoiningFollower[]): void;
}

/**
 * ZAB's discovery phase, at the prospective leader. The leader picks an epoch above the accepted epochs of a
 * majority, and collects a majority's promises for it. Every committed proposal is held by a member of that
 * majority. A promise counts only if the follower's history is no newer than the leader's, so the leader
 * holds every committed proposal. Unlike in the paper, the leader never fetches a follower's history.
 */
export class Discovery {
  readonly #followers = new Map<string, JoiningFollower>();
  #epoch: number | undefined;
  #isEpochDurable = false;
  #ticks = 0;
  #hasEnded = false;

  constructor(
    private readonly logger: Logger,
    private readonly peers: Peers<Header>,
    private readonly timeouts: Pick<Timeouts, 'quorumTicks'>,
    private readonly epochs: Epochs,
    private readonly rules: Pick<ElectionRules, 'isQuorum'>,
    private readonly leaderClock: Pick<LeaderClock, 'heardFromVoter'>,
    private readonly options: DiscoveryOptions,
  ) {
    this.#pingAll();
    this.#advance();
  }

  receive(member: Member, header: ToLeader, payload: Buffer): void {
    const known = this.#followers.get(member.name);
    if (header.type !== 'followerInfo' && header.attempt !== known?.header.attempt) return;
    if (known) known.silentTicks = 0;
    if (header.type !== 'followerInfo' && header.type !== 'ackEpoch') return;
    if (header.type === 'ackEpoch') this.leaderClock.heardFromVoter(header.time);
    const follower = { member, header, payload, mustRejoin: false, silentTicks: 0 };
    this.#followers.set(member.name, follower);
    this.#sendLeaderInfo(follower);
    this.#advance();
  }

  linkReset(name: string): void {
    const follower = this.#followers.get(name);
    if (follower) follower.mustRejoin = true;
    const peer = this.peers.find(name);
    if (peer) this.#ping(peer);
  }

  /** False if discovery has failed: no majority can promise any more, or a disk has taken too long. */
  tick(): boolean {
    const { quorumTicks } = this.timeouts;
    for (const follower of this.#followers.values()) follower.silentTicks++;
    this.#pingAll();
    if (++this.#ticks <= quorumTicks) return true;
    const hopeful = this.#votes(
      (follower) =>
        follower.silentTicks <= quorumTicks &&
        (follower.header.type === 'ackEpoch' ? this.#hasPromised(follower) : this.#mayAccept(follower)),
    );
    return this.rules.isQuorum(hopeful) && !this.#givesUpOnDisks();
  }

  end(): void {
    this.#hasEnded = true;
  }

  /**
   * A hung disk must not keep the followers in discovery. The wait doubles each time, so a slow
   * disk succeeds in the end.
   */
  #givesUpOnDisks(): boolean {
    const others = new Map(this.#votes((follower) => this.#hasPromised(follower)));
    others.delete(this.peers.self);
    const promiseTicks = Math.max(this.options.backoff.ticks, 2 * this.timeouts.quorumTicks);
    // If the followers that have promised are a majority without us, give up at once: they can elect another leader.
    if (!this.rules.isQuorum(others) && this.#ticks <= promiseTicks) return false;
    this.options.backoff.ticks = Math.min(
      2 * promiseTicks,
      MOST_PROMISE_TIMEOUTS * this.timeouts.quorumTicks,
    );
    const whose = this.#isEpochDurable ? "The other voters' disks have" : "This member's disk has";
    this.logger.warn({}, `${whose} not stored the new epoch in time, so there will be another election.`);
    return true;
  }

  #advance(): void {
    if (this.#hasEnded) return;
    if (this.#epoch === undefined) {
      if (this.rules.isQuorum(this.#votes(() => true))) this.#pickEpoch();
      return;
    }
    const promises = this.#votes((follower) => this.#hasPromised(follower));
    if (!this.#isEpochDurable || !this.rules.isQuorum(promises)) return;
    this.options.backoff.ticks = 2 * this.#ticks;
    this.options.succeeded(promises, [...this.#followers.values()]);
  }

  /** The followers store the epoch while we do. If we crash before our write ends, their promises are never counted. */
  #pickEpoch(): void {
    const { epochs } = this;
    const theirs = Array.from(this.#followers.values(), ({ header }) => header.from.term);
    this.#epoch = Math.max(epochs.acceptedEpoch, this.options.afterEpoch, ...theirs) + 1;
    epochs.accept(this.#epoch);
    for (const follower of this.#followers.values()) this.#sendLeaderInfo(follower);
    this.epochs.whenDurable(() => {
      this.#isEpochDurable = true;
      this.#advance();
    });
  }

  #mayAccept({ header }: JoiningFollower): boolean {
    return header.from.term <= (this.#epoch ?? Infinity);
  }

  #hasPromised({ header }: JoiningFollower): boolean {
    return (
      header.type === 'ackEpoch' &&
      header.isPromise &&
      header.from.term === this.#epoch &&
      compareHistories(header.credentials, this.epochs.credentials) <= 0
    );
  }

  #votes(counts: (follower: JoiningFollower) => boolean): Votes {
    const votes: Votes = new Map([[this.peers.self, this.peers.from]]);
    for (const [name, follower] of this.#followers)
      if (counts(follower)) votes.set(name, follower.header.from);
    return votes;
  }

  #sendLeaderInfo(follower: JoiningFollower): void {
    const { member, header } = follower;
    if (this.#epoch !== undefined && header.type === 'followerInfo' && this.#mayAccept(follower))
      this.peers.send(member, { type: 'leaderInfo', from: this.peers.from, attempt: header.attempt });
  }

  #pingAll(): void {
    for (const peer of this.peers.all()) this.#ping(peer);
  }

  #ping(peer: Member): void {
    const follower = this.#followers.get(peer.name);
    this.peers.send(peer, {
      type: 'ping',
      from: this.peers.from,
      attempt: follower?.header.attempt ?? NO_ATTEMPT,
      mustRejoin: follower?.mustRejoin ?? false,
      leadership: this.options.leadership,
      hasEpoch: false,
      handoverEpoch: this.options.handoverEpoch,
      founders: this.options.founders(),
      commit: NO_ZXID,
      round: 0,
      time: 0,
      failuresTolerated: 0,
      pauseMs: 0,
    });
  }
}
