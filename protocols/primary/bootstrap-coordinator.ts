import { FOUND_COMMAND } from '../../lib/consensus/cluster/bootstrap.js';
import { isDirectoryDisk } from '../../lib/consensus/voters/directory-voter.js';
import type { ConsensusControl } from '../../lib/core/services/consensus.js';
import type { Stack } from '../../lib/core/layer.js';
import { roundTripMs } from '../../lib/core/services/round-trip.js';
import type { View } from '../../lib/core/view.js';
import {
  dispensableAmong,
  groupStateOf,
  leaderlessIn,
  type PollReply,
  type GroupState,
} from './group-state.js';
import type { Deaths } from './deaths.js';
import type { PrimaryHeader } from './messages.js';
import { LISTENING } from './outsider-search.js';
import { POLL_MS, type Poll, type PollHandler } from './poller.js';
import { spreadOverHosts } from './placement.js';
import { RecoveryCheck, SEE_FORCE } from './recovery-check.js';
import { survivorsAmong } from './survivors.js';

/** How long an obstacle must last before it is logged. */
const PATIENCE_MS = 5000;
/** If two poll results are further apart than this, the group's state counts as new, even if it is unchanged. */
const LONGEST_GAP_MS = 1500;

export interface BootstrapCoordinatorOptions {
  readonly minMembers: number;
  readonly maxVoters: number;
  readonly onQuorumLoss: 'recover' | 'wait' | 'reset';
  readonly resetAfterMs: number;
  /** This member has a shared directory. */
  readonly hasDirectory: boolean;
}

/** Acts on the coordinator's polls. Orders members to found a group, to recover one, or to discard stale state. */
export class BootstrapCoordinator implements PollHandler {
  /** The disks of the voters that a group without a quorum lacks. */
  missing: readonly string[] = [];
  #explanation: string | undefined;
  /** The state that the polls keep finding: when it was first and last found, and the warning logged for it. */
  #sameSince = { key: '', at: 0, lastAt: 0, logged: '' };
  readonly #recovery: RecoveryCheck;

  constructor(
    private readonly stack: Stack<PrimaryHeader>,
    private readonly control: Pick<ConsensusControl, 'hasWaitedForExistingCluster'>,
    private readonly deaths: Pick<Deaths, 'isDead'>,
    private readonly options: BootstrapCoordinatorOptions,
  ) {
    const ownSite = (): string | undefined => stack.service('transport').deathProbe?.site;
    this.#recovery = new RecoveryCheck(stack.env.clock, deaths, ownSite, options.resetAfterMs);
  }

  whyUnfounded(): string {
    const { view, self } = this.stack;
    const isOurs = view?.coordinator.id === self.id;
    return (
      (isOurs ? this.#explanation : undefined) ??
      `The group has not been founded yet. The coordinator, ${view?.coordinator.name ?? 'once there is one'}, sees to that.`
    );
  }

  decide(poll: Poll, replies: readonly PollReply[]): { isFinal: boolean; isHealthy: boolean } {
    const state = groupStateOf(replies);
    const lastedMs = this.#note(state);
    const { onQuorumLoss, resetAfterMs } = this.options;
    // Wait one poll interval before discarding, because a member of a fork's parent cluster may be
    // about to follow the fork.
    if (lastedMs >= POLL_MS) this.#discard(poll, dispensableAmong(replies));
    const leaderlessMs = Math.min(...leaderlessIn(state).map(({ summary }) => summary.leaderlessMs));
    const resets = onQuorumLoss === 'reset';
    const mayReset = resets && Math.min(lastedMs, leaderlessMs) >= resetAfterMs;
    const survivors =
      state.kind === 'quorumLost' && onQuorumLoss === 'recover' ? survivorsAmong(replies) : undefined;
    this.missing = survivors?.missing.map(({ disk }) => disk) ?? [];
    if (!survivors) this.#recovery.reset();
    const isFoundingForced =
      state.kind === 'empty' && replies.some(({ summary }) => summary.isFoundingForced);
    let obstacle: string | undefined;
    if (survivors) {
      obstacle = this.#recovery.obstacle(poll.number, survivors, replies, () => poll.outsiders());
      if (!obstacle) this.#found(poll, survivors.best, survivors.voters);
    } else if (state.kind === 'serving' && mayReset) this.#discard(poll, state.strays);
    else if (state.kind === 'empty' || (state.kind === 'quorumLost' && mayReset))
      obstacle = this.#startAfresh(poll, state, replies, isFoundingForced);
    const subject = survivors
      ? 'The group has lost its majority, and cannot go on yet.'
      : 'No group can be founded yet.';
    if (obstacle) this.#explain(lastedMs, `${subject} ${obstacle}`);
    return {
      isFinal: !obstacle || !poll.isSearching || isFoundingForced,
      isHealthy: state.kind === 'serving' && state.strays.length === 0,
    };
  }

  /** Founds an empty group, or orders the discard that precedes a reset. Returns the obstacle, if there is one. */
  #startAfresh(
    poll: Poll,
    state: GroupState,
    replies: readonly PollReply[],
    isFoundingForced: boolean,
  ): string | undefined {
    // The holder of a shared directory is the only voter, whoever else is here.
    const holder = replies.find(({ summary }) => isDirectoryDisk(summary.disk));
    if (!holder && this.options.hasDirectory) return 'The worker that holds the data directory is not here.';
    const eligible = holder ? [holder] : replies.filter(({ summary }) => !summary.neverVotes);
    const founders = eligible.filter(({ summary }) => isFoundingForced || !summary.neverFounds);
    // Prefer a founder that has seen the previous group, because only such a member can record that state was lost.
    const willing = founders.find(({ summary }) => summary.hasSeenCluster) ?? founders[0];
    const wayOut = state.kind === 'empty' ? `If no group exists, ${FOUND_COMMAND}.` : SEE_FORCE;
    if (eligible.length === 0) return 'Every member is a learner, which never votes. Start one that is not.';
    const restored = state.kind === 'empty' ? state.restored : undefined;
    const leader = restored ? (holder ?? restored) : willing;
    if (!leader) return `Every member is set never to found one. ${wayOut}`;
    const outsiders = poll.outsiders();
    const { minMembers, maxVoters } = this.options;
    if (replies.length < minMembers && !isFoundingForced)
      return `${replies.length} of min_members=${minMembers} are here.`;
    const obstacle = outsiders.obstacle(wayOut, isFoundingForced);
    if (obstacle) return obstacle;
    if (!this.control.hasWaitedForExistingCluster(outsiders.search, replies.length)) return LISTENING;
    if (state.kind === 'quorumLost') {
      this.#discard(poll, state.holders);
      return undefined;
    }
    const candidates = [leader, ...eligible.filter((reply) => reply !== leader)];
    const chosen = spreadOverHosts(
      candidates.map(({ member }) => member),
      maxVoters,
    );
    this.#found(
      poll,
      leader,
      candidates.filter(({ member }) => chosen.includes(member)),
    );
    return undefined;
  }

  #found(poll: Poll, { member, summary }: PollReply, voters: readonly PollReply[]): void {
    const summaries = Array.from(poll.replies.values(), (reply) => reply.summary);
    this.stack.send(member, 'urgent', {
      type: 'found',
      ...this.#order(poll, summary.disk),
      last: summary.last,
      term: Math.max(...summaries.map(({ term }) => term)),
      tokenFloor: Math.max(...summaries.map(({ tokenFloor }) => tokenFloor)),
      voters: voters.map((voter) => ({ name: voter.member.name, disk: voter.summary.disk })),
    });
  }

  #discard(poll: Poll, holders: readonly PollReply[]): void {
    for (const { member, summary } of holders)
      this.stack.send(member, 'urgent', { type: 'discard', ...this.#order(poll, summary.disk) });
  }

  #order({ number }: Poll, disk: string): { viewId: string; round: number; disk: string } {
    return { viewId: (this.stack.view as View).id, round: number, disk };
  }

  /** Records the state that a poll found, and returns how long that state has lasted, in ms. */
  #note(state: GroupState): number {
    const now = this.stack.env.clock.now();
    const key = [state.kind, ...leaderlessIn(state).map(({ summary }) => summary.disk)].join();
    if (
      key !== this.#sameSince.key ||
      now - this.#sameSince.lastAt > LONGEST_GAP_MS + 5 * roundTripMs(this.stack)
    )
      this.#sameSince = { key, at: now, lastAt: now, logged: '' };
    this.#sameSince.lastAt = now;
    return now - this.#sameSince.at;
  }

  #explain(lastedMs: number, message: string): void {
    this.#explanation = message;
    if (lastedMs < PATIENCE_MS || this.#sameSince.logged === message || message.endsWith(LISTENING)) return;
    this.#sameSince.logged = message;
    this.stack.log.warn({}, message);
  }
}
