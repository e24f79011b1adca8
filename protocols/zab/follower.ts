import type { SenderInfo } from '../../lib/consensus/io/messages.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import type { LeaderClock } from '../../lib/consensus/log/leader-clock.js';
import type { ReplicatedLog } from '../../lib/consensus/log/replicated-log.js';
import type { Random } from '../../lib/core/env.js';
import type { Member } from '../../lib/core/member.js';
import type { Epochs } from './epochs.js';
import { epochEndsCodec, NO_ATTEMPT, type Header, type ToFollower } from './messages.js';
import type { FollowerStream } from './follower-stream.js';
import { epochEnds, NO_ZXID } from './zxid.js';

const MOST_ANSWER_TIMEOUTS = 8;

const UNSYNCED = { zxid: NO_ZXID, isSynced: false } as const;

export interface FollowerOptions {
  readonly leader: Member;
  /** The number of the leader's attempt to lead, from its ping. */
  readonly leadership: number;
  /** How long to wait for a leader's first answer, if the usual time was too short. The follower updates it. */
  readonly backoff: { ticks: number };
  /** Undefined if the leader's cluster turns out to be one that we cannot follow. */
  openStream(from: SenderInfo, attempt: number, resynchronise: () => void): FollowerStream | undefined;
  /** Called when this member must give up on the leader, and return to LOOKING. */
  lost(): void;
}

/** The FOLLOWING or OBSERVING state, for one leadership. Answers discovery, and rejoins whenever the stream breaks. */
export class Follower {
  readonly leader: Member;
  readonly leadership: number;
  /** Whether the leader is known to have won its epoch. */
  isLeaderEstablished = false;
  #attempt = NO_ATTEMPT;
  /** The leader's epoch, once LEADERINFO has arrived in this attempt. */
  #epoch: number | undefined;
  /** The epoch that we promised to this leader. Not set if we had accepted that epoch before this leader asked. */
  #promised: number | undefined;
  #stream: FollowerStream | undefined;
  #silentTicks = 0;
  /** The pause that the leader's last ping announced. */
  #pauseTicks = 0;
  /** Counts the ticks in which an established leader pings us, but has not heard of our current attempt. */
  #unansweredTicks: number | undefined;

  constructor(
    private readonly random: Random,
    private readonly peers: Peers<Header>,
    private readonly timeouts: Timeouts,
    private readonly epochs: Epochs,
    private readonly log: ReplicatedLog,
    private readonly leaderClock: Pick<LeaderClock, 'shared' | 'heardFromLeader'>,
    private readonly options: FollowerOptions,
  ) {
    this.leader = options.leader;
    this.leadership = options.leadership;
    this.join();
  }

  /** Begins a new attempt. Its number is random, so that it differs from the attempts made before a restart. */
  join(): void {
    this.end();
    this.#attempt = 1 + Math.floor(this.random.fraction() * 2 ** 48);
    this.peers.send(this.leader, { type: 'followerInfo', from: this.peers.from, attempt: this.#attempt });
  }

  end(): void {
    this.#stream?.end();
    this.#stream = this.#epoch = undefined;
    this.#attempt = NO_ATTEMPT;
  }

  onPing({ from, attempt, mustRejoin, hasEpoch, commit, round, time, pauseMs }: Header<'ping'>): void {
    if (hasEpoch) this.leaderClock.heardFromLeader(time);
    if (attempt !== this.#attempt) {
      if (!hasEpoch) return;
      this.#unansweredTicks ??= this.#silentTicks;
      this.#silentTicks = 0;
      return;
    }
    this.#answered();
    this.#pauseTicks = this.timeouts.announcedTicks(pauseMs);
    if (mustRejoin) return this.join();
    this.peers.send(this.leader, {
      type: 'pong',
      from: this.peers.from,
      attempt,
      round,
      ...(this.#stream?.acknowledgement ?? UNSYNCED),
    });
    if (from.term === this.#epoch) this.#stream?.commit(commit);
  }

  receive(header: ToFollower, payload: Buffer): void {
    if (header.attempt !== this.#attempt) return;
    this.#answered();
    if (header.type === 'leaderInfo') return this.#onLeaderInfo(header.from.term);
    if (header.from.term !== this.#epoch) return this.join();
    (this.#stream ?? this.#openStream(header))?.receive(header, payload);
  }

  onDurable(): void {
    this.#stream?.onDurable();
  }

  /**
   * False once the leader has been silent for too long. Counting ticks keeps a stall of this
   * process from looking like silence.
   */
  tick(): boolean {
    const silenceTicks = this.timeouts.silenceTicks(this.leader);
    // The first answer takes a round trip more than a ping.
    const usualTicks = silenceTicks + this.timeouts.roundTripTicks(this.leader);
    const answerTicks = Math.max(this.options.backoff.ticks, usualTicks);
    if (this.#unansweredTicks === undefined || ++this.#unansweredTicks <= answerTicks)
      return ++this.#silentTicks <= (this.isLeaderEstablished ? silenceTicks : usualTicks) + this.#pauseTicks;
    // The leader may not hear us, or may only be far away. Give up, but wait longer next time.
    this.options.backoff.ticks = Math.min(2 * answerTicks, MOST_ANSWER_TIMEOUTS * usualTicks);
    return false;
  }

  #answered(): void {
    this.#silentTicks = 0;
    this.#unansweredTicks = undefined;
  }

  #onLeaderInfo(epoch: number): void {
    const { epochs, log } = this;
    const attempt = this.#attempt;
    if (epoch < epochs.acceptedEpoch) return this.options.lost();
    if (this.#epoch !== undefined) return this.join();
    if (epoch > epochs.acceptedEpoch) epochs.accept((this.#promised = epoch));
    this.#epoch = epoch;
    this.epochs.whenDurable(() => {
      if (attempt !== this.#attempt) return;
      // Two prospective leaders can pick the same epoch. Only the first gets our promise, so at
      // most one has a majority.
      const isPromise = this.#promised === epoch;
      const ends = epochEndsCodec.encode({ ends: epochEnds(log) });
      this.peers.send(
        this.leader,
        {
          type: 'ackEpoch',
          from: this.peers.from,
          attempt,
          isPromise,
          credentials: this.epochs.credentials,
          time: this.leaderClock.shared,
        },
        ends,
      );
    });
  }

  #openStream({ from }: ToFollower): FollowerStream | undefined {
    this.#stream = this.options.openStream(from, this.#attempt, () => this.join());
    if (this.#stream) this.isLeaderEstablished = true;
    else this.options.lost();
    return this.#stream;
  }
}
