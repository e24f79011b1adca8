import { SMALL_GROUP } from '../../lib/core/group-size.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import type { Deaths } from './deaths.js';
import type { PollReply } from './group-state.js';
import type { PrimaryHeader } from './messages.js';
import { OutsiderSearch, SearchHistory } from './outsider-search.js';

export const TICK_MS = 100;
/** The time between the polls of a small, healthy group. A poll that has not ended by then is replaced by a new poll. */
export const POLL_MS = 1000;

/** One round of asking every member of the view what it holds. */
export interface Poll {
  readonly number: number;
  /** By member id. */
  readonly replies: ReadonlyMap<string, PollReply>;
  /** This poll's search for members outside the view. The first call starts the search. */
  outsiders(): OutsiderSearch;
  /** The search for outsiders has begun, and may still find more. */
  readonly isSearching: boolean;
}

export interface PollHandler {
  /** The disks of absent voters. The poll lists them, in case a member can prove their owners dead. */
  readonly missing: readonly string[];
  /**
   * Called once every member has replied, with `replies` in view order. If `isFinal` is false,
   * `decide` is called again when the search progresses. If `isHealthy` is false, the next poll
   * begins at the first tick after the final decision.
   */
  decide(poll: Poll, replies: readonly PollReply[]): { isFinal: boolean; isHealthy: boolean };
}

interface OpenPoll extends Poll {
  readonly replies: Map<string, PollReply>;
  outsiderSearch: OutsiderSearch | undefined;
  /** Someone answered who is not in the view. */
  sawOutsider: boolean;
  isDecided: boolean;
  /** All members have replied that they follow a leader, in the same cluster. */
  isUnanimous: boolean;
  ticks: number;
}

/** Polls the members of the view repeatedly, while this member is the coordinator. */
export class Poller {
  #poll: OpenPoll | undefined;
  #polls = 0;
  #isHealthy = false;
  readonly #searches = new SearchHistory();

  constructor(
    private readonly stack: Stack<PrimaryHeader>,
    private readonly deaths: Pick<Deaths, 'isDead'>,
    private readonly handler: PollHandler,
  ) {}

  view(): void {
    this.#poll = undefined;
    this.#begin();
  }

  /** If this member has lost its leader, a group that was healthy may not be any more. */
  tick(hasLeader: boolean): void {
    this.#isHealthy &&= hasLeader;
    const poll = this.#poll;
    if (!poll) return;
    if (poll.outsiderSearch && poll.ticks > 0)
      this.#searches.unanswered = poll.outsiderSearch.search.unanswered();
    // Allow one round trip for the poll, and three for a search to connect and ask.
    const usual = POLL_MS / TICK_MS + 4 * roundTripTicks(this.stack, TICK_MS);
    // A unanimous group needs no order until its view changes or it loses its leader, and either begins a poll at once.
    // So a large one is polled less often, at the cost of polling a small one.
    const limit = poll.isUnanimous ? usual * Math.max(1, poll.replies.size / SMALL_GROUP) : usual;
    if (++poll.ticks >= limit || (poll.isDecided && !this.#isHealthy)) this.#begin();
    else if (!poll.isDecided) this.#ask(poll);
  }

  onReply(number: number, reply: PollReply): void {
    if (this.#poll?.number !== number) return;
    this.#poll.replies.set(reply.member.id, reply);
    this.#decide(this.#poll);
  }

  onFound({ id }: Member): void {
    if (this.#poll && !this.stack.view?.members.some((member) => member.id === id))
      this.#poll.sawOutsider = true;
  }

  #begin(): void {
    const { stack } = this;
    if (stack.view?.coordinator.id !== stack.self.id) return;
    const poll: OpenPoll = {
      number: ++this.#polls,
      replies: new Map(),
      outsiderSearch: undefined,
      sawOutsider: false,
      isDecided: false,
      isUnanimous: false,
      ticks: 0,
      outsiders: () =>
        (poll.outsiderSearch ??= new OutsiderSearch(stack, this.#searches, {
          sawOutsider: () => poll.sawOutsider,
          progressed: () => this.#decide(poll),
        })),
      get isSearching() {
        return poll.outsiderSearch?.isUnderWay ?? false;
      },
    };
    this.#poll = poll;
    this.#ask(poll);
  }

  #ask({ number, replies }: Poll): void {
    const dead = this.handler.missing.filter(this.deaths.isDead);
    const missing = this.handler.missing.filter((disk) => !dead.includes(disk));
    for (const member of this.stack.view?.members ?? []) {
      if (!replies.has(member.id))
        this.stack.send(member, 'urgent', { type: 'poll', round: number, dead, missing });
    }
  }

  #decide(poll: OpenPoll): void {
    const { members } = this.stack.view as View;
    if (poll !== this.#poll || poll.isDecided || !members.every(({ id }) => poll.replies.has(id))) return;
    const replies = members.map(({ id }) => poll.replies.get(id) as PollReply);
    const { isFinal, isHealthy } = this.handler.decide(poll, replies);
    const clusterId = replies[0]?.summary.clusterId;
    poll.isUnanimous = replies.every(({ summary }) => summary.hasLeader && summary.clusterId === clusterId);
    poll.isDecided = isFinal;
    this.#isHealthy = isHealthy;
  }
}
