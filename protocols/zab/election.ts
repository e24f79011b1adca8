import type { Bootstrap } from '../../lib/consensus/cluster/bootstrap.js';
import type { ElectionRules, Votes } from '../../lib/consensus/cluster/election-rules.js';
import type { SenderInfo } from '../../lib/consensus/io/messages.js';
import type { NodeEnv } from '../../lib/consensus/io/node-env.js';
import type { Peers } from '../../lib/consensus/io/peers.js';
import type { Timeouts } from '../../lib/consensus/io/timeouts.js';
import type { Member } from '../../lib/core/member.js';
import type { Epochs } from './epochs.js';
import { compareHistories, type Credentials, type Header } from './messages.js';

interface Candidate {
  readonly name: string;
  readonly credentials: Credentials;
}

interface LookingPeer extends Candidate, Header<'notification'> {
  readonly member: Member;
  ageTicks: number;
}

export interface ElectionOptions {
  /** Numbers this member's elections. */
  readonly round: number;
  /** The leader that this member has just lost. The election does not wait for its vote. */
  readonly lostLeader: string | undefined;
  /** Whether that member's cluster is one that we could be part of. */
  mayFollow(name: string, from: SenderInfo, founders: readonly string[]): boolean;
  won(votes: Votes): void;
}

/** Above 0 if `a` is the better candidate: by history, then by server id, then by name. */
const compareVotes = (a: Candidate, b: Candidate): number =>
  compareHistories(a.credentials, b.credentials) ||
  a.credentials.serverId - b.credentials.serverId ||
  (a.name > b.name ? 1 : -1);

/**
 * The LOOKING state: ZooKeeper's fast leader election. The election only picks a prospective
 * leader. Safety comes from discovery.
 *
 * Unlike in ZooKeeper, votes are never relayed, and go only to a candidate that a majority hears.
 * Otherwise a member with the best history and too few connections would win again and again.
 */
export class Election {
  /** The others that are LOOKING, with their latest notifications. */
  readonly #looking = new Map<string, LookingPeer>();
  /** What each peer was last told, so that only changes are sent between ticks. */
  readonly #told = new Map<string, string>();
  readonly reviewSoon: () => void;
  #finalizeWait: 'not begun' | 'running' | 'over' = 'not begun';
  #hasEnded = false;

  constructor(
    private readonly env: NodeEnv,
    private readonly peers: Peers<Header>,
    private readonly timeouts: Timeouts,
    private readonly epochs: Epochs,
    private readonly rules: ElectionRules,
    private readonly bootstrap: Pick<Bootstrap, 'proposedFounders' | 'awaitsFounders'>,
    private readonly options: ElectionOptions,
  ) {
    this.reviewSoon = this.env.oncePerTurn(() => this.#review());
    this.reviewSoon();
    this.epochs.whenDurable(this.reviewSoon);
  }

  /** A member with unfinished writes does not campaign, because its disk may be hung. */
  get #isCandidate(): boolean {
    return this.rules.canCampaign && this.epochs.isHistoryDurable;
  }

  receive(member: Member, notification: Header<'notification'>): void {
    this.#looking.set(member.name, { ...notification, name: member.name, member, ageTicks: 0 });
    this.reviewSoon();
  }

  /** That member is gone, or no longer LOOKING. */
  forget(name: string): void {
    if (this.#looking.delete(name)) this.reviewSoon();
  }

  linkReset(name: string): void {
    this.#told.delete(name);
    this.reviewSoon();
  }

  tick(): void {
    for (const peer of this.#looking.values())
      if (++peer.ageTicks > this.timeouts.silenceTicks(peer.member) / 2 + 1) this.#looking.delete(peer.name);
    this.#told.clear();
    this.#review();
  }

  end(): void {
    this.#hasEnded = true;
  }

  #review(): void {
    if (this.#hasEnded) return;
    const { rules } = this;
    const self = { name: this.peers.self, credentials: this.epochs.credentials };
    const peers = [...this.#looking.values()];
    const supporters = this.#votesOf(peers.filter(({ supports }) => supports));
    const isViable =
      this.#isCandidate && rules.isQuorum(supporters) && !this.bootstrap.awaitsFounders(supporters);
    const supported = peers.filter((peer) => this.#supports(peer));
    const candidates = [...supported.filter((peer) => peer.isViable), ...(isViable ? [self] : [])];
    const vote = candidates.sort(compareVotes).at(-1)?.name ?? (this.#isCandidate ? self.name : '');

    const votes = this.#votesOf(peers.filter((peer) => peer.vote === self.name));
    if (isViable && vote === self.name && rules.isQuorum(votes) && !this.#awaitsBetter(self))
      return this.options.won(new Map([...supporters, ...votes]));
    this.#tell(vote, isViable, supported);
  }

  /**
   * Whether we could follow this peer. We support nobody while our epochs are not on disk, since we
   * could not store a promise.
   */
  #supports({ name, from, isCandidate, founders, credentials }: LookingPeer): boolean {
    return (
      isCandidate &&
      this.epochs.isDurable &&
      compareHistories(credentials, this.epochs.credentials) >= 0 &&
      this.options.mayFollow(name, from, founders)
    );
  }

  #votesOf(peers: readonly LookingPeer[]): Votes {
    return new Map([
      [this.peers.self, this.peers.from],
      ...peers.map(({ name, from }) => [name, from] as const),
    ]);
  }

  /**
   * ZooKeeper's finalize wait. A candidate with a majority waits half a heartbeat and a round trip,
   * but only if a reachable voter might be a better candidate.
   */
  #awaitsBetter(self: Candidate): boolean {
    const { env, timeouts } = this;
    const mayBeBetter = (name: string): boolean => {
      const peer = this.#looking.get(name);
      if (peer) return peer.isCandidate && compareVotes(peer, self) > 0;
      return name !== self.name && name !== this.options.lostLeader && this.peers.find(name) !== undefined;
    };
    if (this.#finalizeWait === 'over' || !this.rules.voterNames.some(mayBeBetter)) return false;
    if (this.#finalizeWait === 'not begun') {
      this.#finalizeWait = 'running';
      env.clock.after(timeouts.heartbeatMs / 2 + timeouts.roundTripMs, () => {
        this.#finalizeWait = 'over';
        this.#review();
      });
    }
    return true;
  }

  #tell(vote: string, isViable: boolean, supported: readonly LookingPeer[]): void {
    const { round } = this.options;
    const isCandidate = this.#isCandidate;
    const founders = isCandidate ? this.bootstrap.proposedFounders : [];
    const common = {
      from: this.peers.from,
      round,
      credentials: this.epochs.credentials,
      vote,
      isCandidate,
      founders,
      isViable,
    };
    for (const member of [
      ...this.peers.whomToAsk(this.rules.voterNames, this.env.random),
      ...Array.from(this.#looking.values(), (peer) => peer.member),
    ]) {
      const supports = supported.some(({ name }) => name === member.name);
      const news = [this.#looking.get(member.name)?.round, vote, isCandidate, isViable, supports].join();
      if (this.#told.get(member.name) === news) continue;
      this.#told.set(member.name, news);
      this.peers.send(member, { type: 'notification', ...common, supports });
    }
  }
}
