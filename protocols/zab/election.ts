import type { Supporters } from '../../lib/consensus/franchise.js';
import type { Member } from '../../lib/core/member.js';
import { compareHistories, type ZabContext } from './context.js';
import type { Credentials, Header } from './messages.js';

interface Candidate {
  readonly name: string;
  readonly credentials: Credentials;
}

interface Peer extends Candidate, Header<'notification'> {
  readonly member: Member;
  ageTicks: number;
}

/** Above 0 if `a` is the better vote. Names settle it between equal server ids. */
const compareVotes = (a: Candidate, b: Candidate): number =>
  compareHistories(a.credentials, b.credentials) ||
  a.credentials.serverId - b.credentials.serverId ||
  (a.name > b.name ? 1 : -1);

/**
 * The LOOKING state: fast leader election. It only picks who tries, and discovery makes that safe.
 *
 * A vote is never passed on second-hand, and goes only to a member that a majority hears. Otherwise one with
 * the best history and too few connections would win again and again.
 */
export class Election {
  readonly #peers = new Map<string, Peer>();
  /** What each peer was last told, so that only news is sent between ticks. */
  readonly #told = new Map<string, string>();
  readonly reviewSoon: () => void;
  #lastCall: 'not begun' | 'running' | 'over' = 'not begun';
  #hasEnded = false;

  /** Nobody waits to hear from `lostLeader`. */
  constructor(
    private readonly zab: ZabContext,
    private readonly round: number,
    private readonly lostLeader: string | undefined,
    private readonly won: (supporters: Supporters) => void,
  ) {
    this.reviewSoon = zab.scope.oncePerTurn(() => this.#review());
    this.reviewSoon();
    zab.whenEpochsDurable(this.reviewSoon);
  }

  /** A member whose disk is behind its memory may have a hung disk. */
  get #stands(): boolean {
    const { franchise, state, history } = this.zab;
    return franchise.mayStand && state.isDurable && history.log.durableIndex === history.log.last.index;
  }

  receive(member: Member, notification: Header<'notification'>): void {
    this.#peers.set(member.name, { ...notification, name: member.name, member, ageTicks: 0 });
    this.reviewSoon();
  }

  /** That member is gone, or no longer LOOKING. */
  forget(name: string): void {
    if (this.#peers.delete(name)) this.reviewSoon();
  }

  linkReset(name: string): void {
    this.#told.delete(name);
    this.reviewSoon();
  }

  tick(): void {
    for (const peer of this.#peers.values())
      if (++peer.ageTicks > this.zab.silenceTicks(peer.member) / 2 + 1) this.#peers.delete(peer.name);
    this.#told.clear();
    this.#review();
  }

  end(): void {
    this.#hasEnded = true;
  }

  #review(): void {
    if (this.#hasEnded) return;
    const { franchise, stack, credentials } = this.zab;
    const self = { name: stack.name, credentials };
    const peers = [...this.#peers.values()];
    const backers = this.#supportersAmong(peers.filter(({ backs }) => backs));
    const isViable = this.#stands && franchise.isMajority(backers) && !franchise.awaitsFounders(backers);
    const backed = peers.filter((peer) => this.#backs(peer));
    const candidates = [...backed.filter((peer) => peer.isViable), ...(isViable ? [self] : [])];
    const vote = candidates.sort(compareVotes).at(-1)?.name ?? (this.#stands ? stack.name : '');

    const supporters = this.#supportersAmong(peers.filter((peer) => peer.vote === stack.name));
    if (isViable && vote === stack.name && franchise.isMajority(supporters) && !this.#awaitsBetter(self))
      return this.won(new Map([...backers, ...supporters]));
    this.#tell(vote, isViable, backed);
  }

  /** A member that has not stored its last promise could not store another. */
  #backs({ name, from, stands, founders, credentials }: Peer): boolean {
    const { zab } = this;
    return (
      stands &&
      zab.state.isDurable &&
      compareHistories(credentials, zab.credentials) >= 0 &&
      zab.mayFollow(name, from, founders)
    );
  }

  #supportersAmong(peers: readonly Peer[]): Supporters {
    return new Map([
      ...this.zab.franchise.ownSupport(),
      ...peers.map(({ name, from }) => [name, from] as const),
    ]);
  }

  /** A majority waits half a heartbeat and a round trip for a better vote, but only if a voter that might have one is about. */
  #awaitsBetter(self: Candidate): boolean {
    const { names, link, scope, options } = this.zab;
    const mayBeBetter = (name: string): boolean => {
      const peer = this.#peers.get(name);
      if (peer) return peer.stands && compareVotes(peer, self) > 0;
      return name !== self.name && name !== this.lostLeader && link.peer(name) !== undefined;
    };
    if (this.#lastCall === 'over' || !names.some(mayBeBetter)) return false;
    if (this.#lastCall === 'not begun') {
      this.#lastCall = 'running';
      scope.env.clock.after(options.heartbeat_interval / 2 + this.zab.roundTripMs, () => {
        this.#lastCall = 'over';
        this.#review();
      });
    }
    return true;
  }

  #tell(vote: string, isViable: boolean, backed: readonly Peer[]): void {
    const { zab, round } = this;
    const stands = this.#stands;
    const founders = stands ? zab.franchise.proposedFounders : [];
    const common = { from: zab.from, round, credentials: zab.credentials, vote, stands, founders, isViable };
    for (const member of [...zab.whomToAsk(), ...Array.from(this.#peers.values(), (peer) => peer.member)]) {
      const backs = backed.some(({ name }) => name === member.name);
      const news = [this.#peers.get(member.name)?.round, vote, stands, isViable, backs].join();
      if (this.#told.get(member.name) === news) continue;
      this.#told.set(member.name, news);
      zab.send(member, { type: 'notification', ...common, backs });
    }
  }
}
