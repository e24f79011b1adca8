import type { Connection, ConnectionEvents } from '../../../lib/core/env.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { AppliedConfiguration } from '../../../lib/core/services/consensus.js';
import { NO_MACHINE, type Call } from '../../../lib/core/services/replication.js';
import type { LeaderRoute } from '../client/leader-route.js';
import type { MemberControl } from '../common/client-messages.js';
import { TICK_MS } from '../common/timing.js';
import type { Proposal } from '../state/entries.js';
import type { RemoteClients } from '../state/executor.js';
import type { Outcome } from '../state/outcome.js';
import type { Sessions } from '../state/sessions.js';
import { ClientConnection, type ConnectionOwner } from './client-connection.js';
import { ReadBarrier } from './read-barrier.js';
import { Subscriptions } from './subscriptions.js';

/**
 * The memory that clients can make a member hold. Past `each` it hangs up on that client, and past `all` on those that
 * hold the most. While the commands that wait for the leader take more than `proposals`, it stops reading from those who have
 * more than their share of that.
 */
export const CLIENT_BYTES = { each: 64 * 2 ** 20, all: 256 * 2 ** 20, proposals: 32 * 2 ** 20 } as const;
/** How many other members a client is told of. */
const MOST_LISTED = 16;
const READ_SLICE_MS = 10;
/** How long a closing member goes on answering reads. */
const DRAIN_TICKS = 1000 / TICK_MS;

/** What the gateway needs of the rest of REPLICA. */
export interface GatewayReplica {
  readonly machines: readonly string[];
  /** Undefined while this member serves. */
  whyNotReady(): string | undefined;
  canRead(): boolean;
  sessions(): Sessions;
  query(machine: string, query: Buffer): Outcome;
  /** Queues a call of this member's own. */
  call(call: Call): void;
}

/** Serves the clients that have connected to this member. */
export class Gateway implements ConnectionOwner, RemoteClients {
  cluster = { clusterId: '', keptUntil: 0 };
  applied = 0;
  readonly subscriptions: Subscriptions;
  /** With the memory that each held when it was last served. */
  readonly #connections = new Map<ClientConnection, { held: number; proposals: number }>();
  readonly #total = { held: 0, proposals: 0 };
  readonly #byNonce = new Map<string, ClientConnection>();
  /** The connections to serve at the end of the turn, and those to serve when the log has moved on. */
  #awake = new Set<ClientConnection>();
  readonly #waiting = new Set<ClientConnection>();
  /** Those with proposals. They take turns at the link to the leader, in this order. */
  readonly #proposers = new Set<ClientConnection>();
  #wentFirst = false;
  /** Since the last tick. */
  #hasProposed = false;
  readonly #barrier: ReadBarrier;
  readonly #serveSoon: () => void;
  #readsUntil = 0;
  /** Set once the member is closing. */
  #closing: { ticks: number; done: (() => void) | undefined } | undefined;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'view' | 'oncePerTurn' | 'drop'>,
    private readonly leader: Pick<
      LeaderRoute,
      'propose' | 'keepAlive' | 'isReachable' | 'hasOutlastedElection'
    >,
    private readonly replica: GatewayReplica,
    private readonly maxClients: number,
  ) {
    this.#serveSoon = stack.oncePerTurn(() => this.#serve());
    this.#barrier = new ReadBarrier((call) => replica.call(call), this.#serveSoon);
    this.subscriptions = new Subscriptions(this.#serveSoon);
  }

  accept(socket: Connection): ConnectionEvents {
    const reason = this.#whyRefuse();
    const connection = new ClientConnection(socket, this);
    this.#connections.set(connection, { held: 0, proposals: 0 });
    if (reason === undefined) {
      connection.tell({ type: 'welcome', machines: this.replica.machines });
      connection.tell(this.#members());
    } else {
      connection.tell({ type: 'refused', reason });
      connection.end();
    }
    return connection;
  }

  /** The member is closing. It takes no more calls, and hangs up on each client once it has answered its reads. */
  drain(done: () => void): void {
    this.#closing = { ticks: 0, done };
    this.#endDrain();
    for (const connection of this.#connections.keys()) this.wake(connection);
  }

  /** The clients go on at another member. */
  hangUp(): void {
    for (const connection of this.#connections.keys()) connection.end();
    this.#barrier.clear();
  }

  configure({ clusterId, keptUntil }: AppliedConfiguration): void {
    if (clusterId !== this.cluster.clusterId) this.hangUp();
    this.cluster = { clusterId, keptUntil: keptUntil ?? 0 };
  }

  reached(index: number): void {
    this.applied = index;
    this.#resume();
  }

  /** A link has room again. The clients and the member's own calls take turns at being first, so that neither starves. */
  onRoom(): void {
    if (this.#proposers.size === 0) return;
    this.#wentFirst = !this.#wentFirst;
    if (this.#wentFirst) this.#proposeInTurn();
    else this.#serveSoon();
  }

  leaderChanged(): void {
    if (this.leader.isReachable)
      for (const connection of this.#connections.keys()) connection.leaderChanged();
  }

  /** Clients are told at once, because this member may be about to go, and be the only one that they know. */
  viewChanged(): void {
    const members = this.#members();
    for (const connection of this.#connections.keys()) connection.tell(members);
  }

  /** A snapshot has replaced the state. */
  stateReplaced(): void {
    const sessions = this.sessions();
    for (const [nonce, connection] of this.#byNonce) {
      connection.sessionChanged(sessions.withNonce(nonce));
      connection.tell({ type: 'missed' });
    }
  }

  tick(): void {
    if (this.leader.hasOutlastedElection || (this.#closing && ++this.#closing.ticks > DRAIN_TICKS))
      return this.hangUp();
    for (const connection of this.#connections.keys()) connection.tick();
    if (this.#hasProposed) for (const connection of this.#proposers) connection.tell({ type: 'queued' });
    this.#hasProposed = false;
    this.#resume();
  }

  withNonce(nonce: string): ClientConnection | undefined {
    return this.#byNonce.get(nonce);
  }

  sessions(): Sessions {
    return this.replica.sessions();
  }

  catchUp(done: () => void): void {
    this.#barrier.wait(done);
  }

  canRead(): boolean {
    return this.replica.canRead();
  }

  hasTime(): boolean {
    if (this.now() < this.#readsUntil) return true;
    this.#serveSoon();
    return false;
  }

  now(): number {
    return this.stack.env.clock.now();
  }

  query(machine: string, query: Buffer): Outcome {
    if (machine === NO_MACHINE || this.replica.machines.includes(machine))
      return this.replica.query(machine, query);
    return {
      code: 'UNKNOWN_MACHINE',
      message: `The member that serves this client lacks machine "${machine}".`,
    };
  }

  propose(proposal: Proposal): boolean {
    return this.leader.isReachable && this.leader.propose(proposal);
  }

  keepAlive(nonce: string, sentAt: number): void {
    this.leader.keepAlive(nonce, sentAt);
  }

  listen(connection: ClientConnection, machine: string, subject: string, isWanted: boolean): void {
    this.subscriptions.set(connection, machine, subject, isWanted);
  }

  attached(connection: ClientConnection, nonce: string): void {
    this.#byNonce.get(nonce)?.end();
    this.#byNonce.set(nonce, connection);
  }

  wake(connection: ClientConnection): void {
    this.#awake.add(connection);
    this.#serveSoon();
  }

  ended(connection: ClientConnection, why?: string): void {
    this.#count(connection, 0, 0);
    for (const set of [this.#connections, this.#awake, this.#waiting, this.#proposers])
      set.delete(connection);
    this.subscriptions.forget(connection);
    if (connection.nonce !== undefined) this.#byNonce.delete(connection.nonce);
    if (why) this.stack.drop(`a client, because ${why}`);
    this.#endDrain();
  }

  #endDrain(): void {
    const closing = this.#closing;
    if (!closing?.done || this.#connections.size > 0) return;
    const { done } = closing;
    closing.done = undefined;
    done();
  }

  #whyRefuse(): string | undefined {
    if (this.#closing) return 'It is closing.';
    if (this.#connections.size < this.maxClients) return this.replica.whyNotReady();
    return `It has ${this.maxClients} clients, which is all that max_clients of REPLICA allows.`;
  }

  #members(): MemberControl {
    return { type: 'members', members: this.stack.view?.members.slice(-MOST_LISTED) ?? [] };
  }

  #resume(): void {
    if (this.#proposers.size > 0) this.#serveSoon();
    if (this.#waiting.size === 0) return;
    for (const connection of this.#waiting) this.wake(connection);
    this.#waiting.clear();
  }

  #proposeInTurn(): void {
    for (const connection of this.#proposers) {
      if (!connection.proposeNext()) return;
      this.#hasProposed = true;
      this.#proposers.delete(connection);
      if (connection.proposalBytes > 0) this.#proposers.add(connection);
    }
  }

  #serve(): void {
    this.subscriptions.flush();
    for (const connection of this.#awake) if (connection.proposalBytes > 0) this.#proposers.add(connection);
    this.#proposeInTurn();
    this.#readsUntil = this.now() + READ_SLICE_MS;
    const awake = this.#awake;
    this.#awake = new Set();
    for (const connection of awake) {
      // Those that the time does not reach are first in the next turn.
      if (connection.hasReads && !this.hasTime()) this.#awake.add(connection);
      else if (!connection.isEnded) this.#serveOne(connection);
    }
    if (this.#awake.size > 0 || this.now() >= this.#readsUntil) this.#resume();
    this.#barrier.flush();
  }

  #serveOne(connection: ClientConnection): void {
    connection.serve();
    if (this.#closing && !connection.hasReads) connection.end();
    if (connection.isEnded) return;
    if (connection.isWaiting) this.#waiting.add(connection);
    const held = connection.heldBytes + this.subscriptions.bytesOf(connection);
    this.#count(connection, held, connection.proposalBytes);
    const share = CLIENT_BYTES.proposals / this.#proposers.size;
    const isFull = connection.proposalBytes > share && this.#total.proposals > CLIENT_BYTES.proposals;
    connection.setPaused(isFull || this.#closing !== undefined);
    if (held > CLIENT_BYTES.each) connection.end('it does not take what it has asked for');
    if (this.#total.held > CLIENT_BYTES.all) this.#shed();
  }

  #count(connection: ClientConnection, held: number, proposals: number): void {
    const before = this.#connections.get(connection);
    if (!before) return;
    this.#total.held += held - before.held;
    this.#total.proposals += proposals - before.proposals;
    before.held = held;
    before.proposals = proposals;
  }

  /** Frees a good part at once, so that the connections are seldom sorted. */
  #shed(): void {
    for (const [connection] of [...this.#connections].sort(([, a], [, b]) => b.held - a.held)) {
      if (this.#total.held <= 0.75 * CLIENT_BYTES.all) return;
      connection.end('all clients together hold too much memory here, and it holds the most');
    }
  }
}
