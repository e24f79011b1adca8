import { QuorateError } from '../../core/errors.js';
import { isLargeView } from '../../core/group-size.js';
import type { StackBase } from '../../core/layer.js';
import type { Member } from '../../core/member.js';
import type { PendingAdminRequest } from '../../core/services/consensus.js';
import type { Search } from '../../core/services/discovery.js';
import { roundTripMs, roundTripTicks } from '../../core/services/round-trip.js';
import type { CommonHeader, SenderInfo } from '../io/messages.js';
import type { Peers } from '../io/peers.js';
import { PEER_DISCOVERY_MS } from '../log/log-integrity.js';
import { haveSameNames, majorityOf } from '../voters/configuration.js';
import { establishedClusterIdOf } from '../voters/lineage.js';
import type { ClusterState } from './cluster-state.js';

/**
 * A lone founder has no other founder to tell it of an existing cluster. So it listens long enough
 * for a peer to retry a connection attempt that began while this host was down.
 */
export const LONE_FOUNDER_WAIT_MS = 3000;
const SEARCH_INTERVAL_MS = 500;
/** How long an answer counts as current, in addition to a round trip. */
const FRESH_MS = 1500;
const MOST_SEEN_CLUSTERS = 8;
const MAX_LISTED_ADDRESSES = 5;

export const FOUND_COMMAND = 'run "quorate members found", or call foundCluster()';

export const describeMissing = (names: readonly string[]): string =>
  `Not found: ${names.join(', ')}. Check that they run, and the list of hosts.`;

export const describeUnanswered = (addresses: readonly string[]): string =>
  `There is neither an answer nor a refusal from ${addresses.slice(0, MAX_LISTED_ADDRESSES).join(', ')}${addresses.length > MAX_LISTED_ADDRESSES ? ' and others' : ''}.`;

type Summary = Pick<CommonHeader<'summary'>, 'seenClusters' | 'neverFounds'>;

export interface BootstrapOptions {
  readonly heartbeatMs: number;
  readonly foundingWaitMs: number | undefined;
  readonly neverFounds: boolean;
}

interface Request extends PendingAdminRequest {
  sent: boolean;
  obstacle: string;
  readonly beganAt: number;
  ended(denial?: QuorateError): void;
}

/**
 * Decides whether a cluster may be founded. A founder that is missing, or an address that does not
 * answer, may hold an existing cluster. So silence blocks a founding, unless the operator forces it.
 */
export class Bootstrap {
  /** The ids of the clusters heard of. After hearing of any, an empty member founds only if the operator forces it. */
  readonly #seen = new Set<string>();
  #lastSighting: { readonly name: string; readonly at: number } | undefined;
  /** The members that discovery has found lately, by id. */
  readonly #found = new Map<string, { readonly name: string; at: number; summary?: Summary }>();
  /** The two latest searches, oldest first. The older search has had time to get its answers. */
  #searches: Search[] = [];
  #searchedAt = -Infinity;
  #completeAt = -Infinity;
  #forcedAt = -Infinity;
  /** Counted in ticks, so that time in which this process was stalled does not count as listening. */
  #listenedTicks = 0;
  readonly #requests = new Set<Request>();

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'view' | 'service' | 'serviceIfAny' | 'drop'>,
    private readonly peers: Peers,
    private readonly cluster: ClusterState,
    private readonly options: BootstrapOptions,
  ) {}

  get summary(): Summary {
    return {
      seenClusters: this.cluster.configuration ? [] : [...this.#seen],
      neverFounds: this.options.neverFounds,
    };
  }

  /** This member is in no cluster, but has heard of one. */
  get hasSeenCluster(): boolean {
    return this.summary.seenClusters.length > 0;
  }

  /** The operator has just asked to found a cluster without the absent founders. */
  get isFoundingForced(): boolean {
    return this.#isFresh(this.#forcedAt);
  }

  /** Whether this member takes part in a founding. */
  get isWilling(): boolean {
    return this.#ownObjection() === undefined;
  }

  /** The voters that this member would found a cluster with, if its log is empty. */
  get proposedFounders(): readonly string[] {
    return this.cluster.isLogEmpty ? this.cluster.founders : [];
  }

  /** Whether this member would found a cluster with a candidate that proposes these founders. */
  mayFoundWith(name: string, founders: readonly string[]): boolean {
    const { founders: ours, isFounder } = this.cluster;
    if (!isFounder) return false;
    if (haveSameNames(founders, ours)) return this.isWilling;
    this.stack.drop(
      `a request from ${name} to found a cluster of ${founders.join(',')}, where we list ${ours.join(',')}. Give all the same "members".`,
    );
    return false;
  }

  /** Whether a candidate with these votes, by name, must still wait before it founds a cluster. */
  awaitsFounders(votes: ReadonlyMap<string, unknown>): boolean {
    return !this.cluster.configuration && this.obstacle((name) => votes.has(name)) !== undefined;
  }

  heardFrom({ name }: Member, { lineage }: SenderInfo): void {
    const root = establishedClusterIdOf(lineage);
    if (root === '' || this.cluster.configuration || root === establishedClusterIdOf(this.cluster.lineage))
      return;
    if (this.#seen.size < MOST_SEEN_CLUSTERS) this.#seen.add(root);
    this.#lastSighting = { name, at: this.#now };
  }

  onFound({ id, name }: Member): void {
    if (!this.cluster.configuration) this.#found.set(id, { name, ...this.#found.get(id), at: this.#now });
  }

  onSummary({ id, name }: Member, summary: Summary): void {
    if (!this.cluster.configuration) this.#found.set(id, { name, at: this.#now, summary });
  }

  onForceFounding(): void {
    this.#forcedAt = this.#now;
  }

  /**
   * Whether this member has listened long enough to be contacted by an existing cluster that discovery does not list.
   */
  hasWaitedForExistingCluster({ isExhaustive }: Search, founderCount: number): boolean {
    const { heartbeatMs, foundingWaitMs } = this.options;
    const callMs = founderCount === 1 ? LONE_FOUNDER_WAIT_MS : PEER_DISCOVERY_MS;
    // Allow for a connection handshake with a member as distant as our known peers.
    const handshakeMs = 4 * heartbeatMs * roundTripTicks(this.stack, heartbeatMs);
    const usualMs = isExhaustive ? 0 : callMs + handshakeMs;
    return this.#listenedTicks * heartbeatMs >= (foundingWaitMs ?? usualMs);
  }

  /** Why no cluster can be founded yet, in whole sentences. Undefined if nothing prevents the founding. */
  obstacle(isPresent: (name: string) => boolean): string | undefined {
    const { stack } = this;
    const { founders } = this.cluster;
    const own = this.#ownObjection();
    if (own || stack.service('transport').isolated) return own;
    const [search] = this.#searches;
    const missing = founders.filter((name) => !isPresent(name));
    const unanswered = this.#isFresh(this.#completeAt) ? undefined : (search?.unanswered() ?? []);
    const doubts = [
      missing.length > 0 && describeMissing(missing),
      unanswered?.length && describeUnanswered(unanswered),
      ...this.#othersObjections(),
    ].filter(Boolean);
    if (doubts.length > 0 && !this.isFoundingForced)
      return `A new cluster is founded only when all of ${founders.join(', ')} are present and empty. ${doubts.join(' ')} If no member holds data and one will not come, ${FOUND_COMMAND}.`;
    if (
      !search ||
      !this.hasWaitedForExistingCluster(search, founders.length) ||
      (unanswered && !this.isFoundingForced)
    )
      return 'This member is listening for an existing cluster before it founds one.';
    return undefined;
  }

  /**
   * The operator's request to force a founding. It stays pending until a cluster exists, or it is denied or cancelled.
   */
  request(ended: Request['ended']): PendingAdminRequest {
    const cancel = (): void => void this.#requests.delete(request);
    const request: Request = { sent: false, obstacle: 'the founding', beganAt: this.#now, ended, cancel };
    this.#requests.add(request);
    return request;
  }

  abandon(denial = 'The group was reset meanwhile.'): void {
    for (const request of this.#requests) this.#end(request, denial);
  }

  /** Starts a discovery search, if this member is a founder with no cluster and has not searched lately. */
  search(): void {
    const { stack, cluster } = this;
    if (cluster.configuration || !cluster.isFounder || this.#now - this.#searchedAt < SEARCH_INTERVAL_MS)
      return;
    this.#searchedAt = this.#now;
    const discovery = stack.service('discovery');
    const search = discovery.search(() => (this.#completeAt = this.#now));
    // The members of a large view ignore a multicast search from within it, but any of them may know of a cluster.
    if (search.isOpenEnded && isLargeView(stack.view))
      for (const { address } of stack.view.members) discovery.ask(address);
    this.#searches = [...this.#searches.slice(-1), search];
  }

  tick(): void {
    this.#listenedTicks++;
    this.search();
    for (const [id, { at }] of this.#found) if (!this.#isFresh(at)) this.#found.delete(id);
    for (const request of this.#requests) this.#advance(request);
  }

  get #now(): number {
    return this.stack.env.clock.now();
  }

  #isFresh(at: number): boolean {
    return this.#now - at < FRESH_MS + roundTripMs(this.stack);
  }

  /** A reason not to found a cluster that even the operator cannot override. */
  #evidenceOfCluster(): string | undefined {
    const sighting = this.#lastSighting;
    if (this.cluster.hasLostLog)
      return 'This member has lost its log, and waits for a leader to fill it again. If no other member has the data, empty its data directory and restore a backup.';
    if (sighting && this.#isFresh(sighting.at))
      return `${sighting.name} holds a cluster or a restored backup, so this member founds none. It cannot vote until a leader admits it.`;
    return undefined;
  }

  #ownObjection(): string | undefined {
    const evidence = this.#evidenceOfCluster();
    if (evidence || this.isFoundingForced) return evidence;
    if (this.#lastSighting)
      return `${this.#lastSighting.name} held a cluster, so this member waits to join it. If that cluster is gone for good, ${FOUND_COMMAND}.`;
    if (this.options.neverFounds && this.cluster.isLogEmpty)
      return `This member is empty, and set never to found a cluster. It waits to join one. For a new one, ${FOUND_COMMAND}.`;
    return undefined;
  }

  #othersObjections(): string[] {
    const { founders, lineage, isLogEmpty } = this.cluster;
    return [...this.#found.values()].flatMap(({ name, summary }) => {
      if (!summary)
        return `${name} has not said what it holds. If that lasts, check that it has the same stack.`;
      if (summary.seenClusters.some((id) => id !== establishedClusterIdOf(lineage)))
        return `${name} has seen a cluster.`;
      const refuses = summary.neverFounds && founders.includes(name) && isLogEmpty;
      return refuses ? `${name} is set never to found one.` : [];
    });
  }

  #advance(request: Request): void {
    const { peers } = this;
    const { configuration, lineage, founders } = this.cluster;
    if (configuration && !request.sent)
      return this.#end(request, 'This member belongs to a cluster already.');
    if (configuration) return lineage.established ? this.#end(request) : undefined;
    const evidence = request.sent ? undefined : this.#evidenceOfCluster();
    if (evidence) return this.#end(request, evidence);
    const present = founders.filter((name) => peers.isPresent(name));
    if (founders.length > 0 && present.length < majorityOf(founders.length)) {
      request.obstacle = `a majority of ${founders.join(', ')}`;
      if (request.sent || this.#isFresh(request.beganAt)) return;
      return this.#end(
        request,
        `A founding takes ${request.obstacle}. Present: ${present.join(', ') || 'none'}.`,
      );
    }
    request.sent = true;
    this.onForceFounding();
    for (const peer of peers.all()) peers.send(peer, { type: 'forceFounding', from: peers.from });
  }

  #end(request: Request, denial?: string): void {
    request.cancel();
    request.ended(denial === undefined ? undefined : new QuorateError('CHANGE_REFUSED', denial));
  }
}
