import type { Member } from '../../lib/core/member.js';
import type { ZabContext } from './context.js';
import { epochEndsCodec, NO_ATTEMPT, type Header, type ToFollower } from './messages.js';
import { Stream } from './stream.js';
import { epochEnds, NO_ZXID } from './zxid.js';

const MOST_ANSWER_TIMEOUTS = 8;

const UNSYNCED = { zxid: NO_ZXID, isSynced: false } as const;

/** FOLLOWING or OBSERVING one leadership: answers its discovery, and joins again whenever the stream breaks. */
export class Follower {
  /** Whether the leader is known to have won its epoch. */
  isLed = false;
  #attempt = NO_ATTEMPT;
  /** The leader's epoch, once it has told us in this attempt. */
  #epoch: number | undefined;
  /** The epoch that this leader was the first to ask us for. */
  #promised: number | undefined;
  #stream: Stream | undefined;
  #silentTicks = 0;
  /** Counts while a leader that others follow pings us, but has not heard of this attempt. */
  #unansweredTicks: number | undefined;

  /** `lost` is called when this leader is of no more use. */
  constructor(
    private readonly zab: ZabContext,
    readonly leader: Member,
    readonly office: number,
    private readonly lost: () => void,
  ) {
    this.join();
  }

  /** The attempt's number is random, so that no earlier life of this member has used it. */
  join(): void {
    const { zab } = this;
    this.end();
    this.#attempt = 1 + Math.floor(zab.stack.env.random.fraction() * 2 ** 48);
    zab.send(this.leader, { type: 'followerInfo', from: zab.from, attempt: this.#attempt });
  }

  end(): void {
    this.#stream?.end();
    this.#stream = this.#epoch = undefined;
    this.#attempt = NO_ATTEMPT;
  }

  onPing({ from, attempt, isLost, hasEpoch, commit, round, time }: Header<'ping'>): void {
    const { zab } = this;
    if (hasEpoch) zab.leaderClock.heardFromLeader(time);
    if (attempt !== this.#attempt) {
      if (!hasEpoch) return;
      this.#unansweredTicks ??= this.#silentTicks;
      this.#silentTicks = 0;
      return;
    }
    this.#answered();
    if (isLost) return this.join();
    zab.send(this.leader, {
      type: 'pong',
      from: zab.from,
      attempt,
      round,
      ...(this.#stream?.standing ?? UNSYNCED),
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

  /** False once the leader has been silent for too long. Ticks count it, so our own stall blames nobody. */
  tick(): boolean {
    const { zab } = this;
    const silenceTicks = zab.silenceTicks(this.leader);
    // The first answer takes a round trip more than a ping.
    const usualTicks = silenceTicks + zab.roundTripTicks(this.leader);
    const answerTicks = Math.max(zab.answerTicks, usualTicks);
    if (this.#unansweredTicks === undefined || ++this.#unansweredTicks <= answerTicks)
      return ++this.#silentTicks <= (this.isLed ? silenceTicks : usualTicks);
    // It may not hear us, or it may be far away.
    zab.answerTicks = Math.min(2 * answerTicks, MOST_ANSWER_TIMEOUTS * usualTicks);
    return false;
  }

  #answered(): void {
    this.#silentTicks = 0;
    this.#unansweredTicks = undefined;
  }

  #onLeaderInfo(epoch: number): void {
    const { zab } = this;
    const { state, history } = zab;
    const attempt = this.#attempt;
    if (epoch < state.acceptedEpoch) return this.lost();
    if (this.#epoch !== undefined) return this.join();
    if (epoch > state.acceptedEpoch) state.accept((this.#promised = epoch));
    this.#epoch = epoch;
    zab.whenEpochsDurable(() => {
      if (attempt !== this.#attempt) return;
      const isPromise = this.#promised === epoch;
      const ends = epochEndsCodec.encode({ ends: epochEnds(history) });
      zab.send(
        this.leader,
        {
          type: 'ackEpoch',
          from: zab.from,
          attempt,
          isPromise,
          credentials: zab.credentials,
          time: zab.leaderClock.shared,
        },
        ends,
      );
    });
  }

  /** The leader may have founded a cluster since its first ping. */
  #openStream({ from }: ToFollower): Stream | undefined {
    const { zab } = this;
    if (!zab.mayFollow(this.leader.name, from, [])) {
      this.lost();
      return undefined;
    }
    if (from.lineage.clusterId !== zab.lineage.clusterId) zab.dropUnestablished();
    this.isLed = true;
    return (this.#stream = new Stream(zab, this.leader, this.#attempt, () => this.join()));
  }
}
