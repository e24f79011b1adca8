import { formatAddress, sameAddress, type Address } from '../../../lib/core/address.js';
import type { Env, TlsOptions } from '../../../lib/core/env.js';
import type { Member } from '../../../lib/core/member.js';
import type { Hello } from '../../../lib/wire/handshake.js';
import type { Failure } from '../../../lib/wire/operator-connection.js';
import { isOneCluster, parseScope, type Scope } from '../../../lib/wire/scope.js';
import { TICK_MS } from '../common/timing.js';
import { MemberLink, type LinkEvents } from './member-link.js';

/** The patience doubles up to this each time that a member is given up, in case the link or a query is only slow. */
const MOST_PATIENCE_MS = 24_000;
const MOST_KNOWN_MEMBERS = 32;
/** The pause after every address has been tried. */
const BACKOFF_MS = { first: 20, most: 1000 };
/** A link that keeps up for this long ends the doubling of the patience. */
const STEADY_TICKS = 10_000 / TICK_MS;

export interface DialSettings {
  readonly addresses: readonly Address[];
  /** Undefined for that of the first member that serves. */
  readonly cluster: string | undefined;
  /** Tried in turn. With none, the connection is plain. */
  credentials(): readonly TlsOptions[];
}

interface Target {
  readonly address: Address;
  readonly tls: TlsOptions | undefined;
  /** Another secret has just been tried at this address. */
  readonly isSpareSecret: boolean;
  /** Set for an address that a member has told of. Whatever else answers there may be a stranger, as behind a tunnel. */
  readonly memberId?: string;
}

/** Keeps a client linked to one member, and moves on to the next when that one fails or falls silent. */
export class Dialler {
  link: MemberLink | undefined;
  /** The members that it has been told of, the latest first. */
  #members: readonly Member[] = [];
  #round: Target[] = [];
  #scope: Scope | undefined;
  /** By address, since a member last served. */
  readonly #failures = new Map<string, Failure>();
  #patienceMs: number;
  #backoffMs = 0;
  /** Undefined until the present link serves. */
  #steadyTicks: number | undefined;
  #dialledAt = 0;
  /** How long the present link took to serve, which is several of its round trips. */
  #handshakeMs = 0;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'network' | 'random'>,
    private readonly settings: DialSettings,
    /** How long a member may owe an answer. */
    private readonly firstPatienceMs: number,
    private readonly events: Pick<LinkEvents, 'control' | 'outcome'> & {
      lost(): void;
      /** Every address has failed in a way that waiting is unlikely to cure. */
      exhausted(): void;
    },
  ) {
    this.#patienceMs = firstPatienceMs;
  }

  /** What each address has last said, in whole sentences. */
  get whyUnserved(): string {
    const reasons = Array.from(this.#failures, ([address, { reason }]) => `${address}: ${reason}`);
    if (this.link && !this.#failures.has(this.link.name))
      reasons.push(`${this.link.name}: ${this.link.whySilent}`);
    return reasons.join(' ');
  }

  dial(): void {
    if (this.#round.length === 0) this.#round = this.#targets();
    const target = this.#round.shift() as Target;
    this.#dialledAt = this.env.clock.now();
    this.link = new MemberLink(this.env, target.address, target.tls, {
      ...this.events,
      whyWrong: (hello) => this.#whyWrong(target, hello),
      failed: (failure) => this.#failed(target, failure),
    });
  }

  /** The linked member serves. */
  served(): void {
    this.#scope ??= parseScope(this.link?.hello?.cluster ?? '');
    this.#handshakeMs = Math.min(this.env.clock.now() - this.#dialledAt, MOST_PATIENCE_MS);
    this.#failures.clear();
    this.#round = [];
    this.#backoffMs = this.#steadyTicks = 0;
  }

  /** Earlier members are kept, because a member that is cut off tells of a view without the majority. */
  learn(members: readonly Member[]): void {
    const isUntold = (old: Member): boolean =>
      !members.some(({ name, address }) => name === old.name || sameAddress(address, old.address));
    this.#members = [...members, ...this.#members.filter(isUntold)].slice(0, MOST_KNOWN_MEMBERS);
  }

  /** The linked member keeps up. */
  resetPatience(): void {
    this.#patienceMs = Math.max(this.firstPatienceMs, this.#handshakeMs);
  }

  /**
   * Waits are counted in ticks, so that a stall of this process is not taken for one of the member. Silence is no fault
   * for `graceTicks`. The leader has owed an answer for `leaderTicks`, and has twice the patience, for an election.
   */
  tick(graceTicks: number, leaderTicks: number): void {
    const { link } = this;
    if (!link) return;
    const silentMs = (++link.silentTicks - graceTicks) * TICK_MS;
    if (this.#steadyTicks !== undefined) {
      const isLate = Math.max(silentMs, leaderTicks * TICK_MS) > this.firstPatienceMs;
      this.#steadyTicks = isLate ? 0 : this.#steadyTicks + 1;
      if (this.#steadyTicks === STEADY_TICKS) this.resetPatience();
    }
    const patienceMs = Math.round(this.#patienceMs);
    const isSilent = silentMs > patienceMs;
    if (!isSilent && leaderTicks * TICK_MS <= 2 * patienceMs) return;
    this.#patienceMs = Math.min(2 * patienceMs, MOST_PATIENCE_MS);
    if (!isSilent) link.fail('It does not reach the leader.');
    else link.fail(link.hello ? `It was silent for ${patienceMs} ms.` : link.whySilent);
  }

  /** The given addresses come first, in random order, so that clients spread over the members. One that has just failed comes last. */
  #targets(): Target[] {
    const { addresses } = this.settings;
    const told = this.#members.filter((member) => !addresses.some((one) => sameAddress(one, member.address)));
    const rank = (address: Address, tier: number): number =>
      tier + this.env.random.fraction() + (this.#failures.has(formatAddress(address)) ? 2 : 0);
    const credentials = this.settings.credentials();
    return [
      ...addresses.map((address) => ({ rank: rank(address, 0), address })),
      ...told.map(({ id, address }) => ({ rank: rank(address, 1), address, memberId: id })),
    ]
      .sort((a, b) => a.rank - b.rank)
      .flatMap((target) =>
        (credentials.length > 0 ? credentials : [undefined]).map((tls, place) => ({
          ...target,
          tls,
          isSpareSecret: place > 0,
        })),
      );
  }

  #whyWrong({ memberId }: Target, hello: Hello): string | undefined {
    const theirs = parseScope(hello.cluster);
    const wanted = this.settings.cluster ?? this.#scope?.cluster ?? theirs.cluster;
    if (theirs.cluster !== wanted) return `It is in cluster "${theirs.cluster}", and not in "${wanted}".`;
    if (this.#scope && !isOneCluster(theirs, this.#scope)) return 'It belongs to another project.';
    return memberId === undefined || memberId === hello.member.id
      ? undefined
      : 'The member that was there has gone.';
  }

  #failed({ address, isSpareSecret }: Target, failure: Failure): void {
    const { clock, random } = this.env;
    const name = formatAddress(address);
    const known = [...this.settings.addresses, ...this.#members.map((member) => member.address)].map(
      formatAddress,
    );
    for (const other of this.#failures.keys()) if (!known.includes(other)) this.#failures.delete(other);
    // Of several secrets, all but one are refused. What the member says to that one matters more.
    if (!isSpareSecret || this.link?.hello) this.#failures.set(name, failure);
    this.link = this.#steadyTicks = undefined;
    this.events.lost();
    if (this.#round.length > 0) return void clock.after(0, () => this.dial());
    if ([...this.#failures.values()].every(({ isDefinite }) => isDefinite)) this.events.exhausted();
    clock.after(this.#backoffMs * (0.5 + random.fraction()), () => this.dial());
    this.#backoffMs = Math.min(Math.max(2 * this.#backoffMs, BACKOFF_MS.first), BACKOFF_MS.most);
  }
}
