import { machineClient, type MachineClient } from '../../machines/machine-client.js';
import type { Consensus } from '../../core/services/consensus.js';
import type { Env } from '../../core/env.js';
import type { LeaderService, LeaderServicePort, Replication } from '../../core/services/replication.js';
import { every, oncePerTurn } from '../../util/timing.js';
import type { Settings } from '../config/settings.js';
import { LOCAL, Rule, ZOOKEEPER_MACHINE } from '../state/commands.js';
import { ZooKeeperMachine } from '../state/machine.js';
import { Clients } from './clients.js';
import type { Connection } from './connection.js';
import { Fences } from './fences.js';
import { Leadership } from './leadership.js';
import { serverLimits } from './limits.js';
import type { ServerChannel } from './member.js';
import { Membership } from './membership.js';
import type { Load } from './order.js';
import { CHAINS, type Role } from './processors.js';
import { readReport, writeReport } from './report.js';
import type { Request } from './request.js';
import { Sessions } from './sessions.js';
import { Traffic } from './traffic.js';
import { Watches, type WatchedNodes } from './watches.js';

const LONGEST_BEAT_MS = 250;
const BEATS_PER_SHORTEST_TIMEOUT = 8;
/** As in ZooKeeper, a server gives up on its quorum after this long, or after a tick if that is longer. */
const PATIENCE_MS = 2000;
const COMPLAINT_INTERVAL_MS = 1000;

export interface ServiceHost {
  /** A fault of ours, after which the server must stop. */
  fail(error: unknown): void;
  roleChanged(): void;
}

const rulesOf = (settings: Settings): number =>
  (settings.extendedTypes ? Rule.extendedTypes : 0) |
  (settings.reconfigEnabled ? Rule.reconfig : 0) |
  (settings.ensemble ? Rule.ensemble : 0) |
  (settings.standaloneEnabled ? 0 : Rule.singleVoter);

/** Joins the parts of a server, and decides in which role it serves. */
export class Service implements LeaderService {
  /** Undefined while it serves nobody. */
  role: Role | undefined;
  machine: ZooKeeperMachine;
  readonly replication: Replication;
  readonly consensus: Consensus;
  readonly membership: Membership;
  readonly fences: Fences;
  readonly sessions: Sessions;
  readonly clients: Clients;
  readonly watches = new Watches();
  readonly traffic = new Traffic();
  readonly load: Load = { requests: 0, bytes: 0 };
  readonly rules: number;
  /** How often activity is reported to the leader, and so the width of a bucket of sessions. */
  readonly beatMs: number;
  readonly startedAt: number;
  readonly reportSoon: () => void;
  ports: { readonly plain?: number | undefined; readonly secure?: number | undefined } = {};
  /** Only kept for `gtmk` and `stmk`. */
  traceMask = 306n;
  readonly #client: MachineClient;
  readonly #port: LeaderServicePort;
  #leadership: Leadership | undefined;
  /** Set while a snapshot is restored. */
  #watchedBefore: WatchedNodes | undefined;
  /** When we sent the latest report that a leader with a quorum has taken. */
  #confirmedAt = -Infinity;
  #complainedAt = -Infinity;

  constructor(
    readonly settings: Settings,
    readonly env: Env,
    readonly channel: ServerChannel,
    private readonly host: ServiceHost,
  ) {
    this.rules = rulesOf(settings);
    this.beatMs = Math.min(
      LONGEST_BEAT_MS,
      Math.ceil(settings.minSessionTimeout / BEATS_PER_SHORTEST_TIMEOUT),
    );
    this.startedAt = env.clock.now();
    this.#client = channel[machineClient]('The ZooKeeper server');
    this.replication = this.#client.parts.replication;
    this.#port = this.replication.setLeaderService(ZOOKEEPER_MACHINE, this);
    this.consensus = channel.consensus;
    this.membership = new Membership(settings, this.consensus, env, {
      configuration: () => this.machine.ensemble,
      liveServers: () => this.liveServers,
    });
    this.fences = new Fences(env.clock, this.replication, this.membership, this.#quorumTripMs);
    this.sessions = new Sessions(this);
    this.clients = new Clients(this);
    this.machine = this.#adoptMachine();
    this.reportSoon = oncePerTurn(env.clock, () => this.#report());
    every(env.clock, this.beatMs, () => this.#beat());
  }

  get isSaturated(): boolean {
    return (
      this.load.requests >= this.settings.globalOutstandingLimit ||
      this.load.bytes >= serverLimits.outstandingBytes
    );
  }

  /** The tree has been freed for a snapshot's, and requests wait for that. */
  get isRestoring(): boolean {
    return this.#watchedBefore !== undefined;
  }

  get liveServers(): string[] {
    return this.channel.view?.members.map(({ name }) => name) ?? [];
  }

  process(request: Request): void {
    if (this.role) CHAINS[this.role](request);
  }

  /** For what clients can cause as often as they like. */
  complain(message: string): void {
    const now = this.env.clock.now();
    const isDue = now - this.#complainedAt >= COMPLAINT_INTERVAL_MS;
    if (isDue) this.#complainedAt = now;
    this.env.log[isDue ? 'warn' : 'debug']({}, message);
  }

  fail(error: unknown): void {
    this.host.fail(error);
  }

  leaderChanged(leads: boolean): void {
    this.#leadership?.end();
    this.#leadership = leads ? new Leadership(this, this.#port) : undefined;
    this.reportSoon();
    this.reviewRoleSoon();
  }

  note(report: Buffer): void {
    this.#leadership?.takeReport(readReport(report));
  }

  noteHeard(sentAt: number): void {
    this.sessions.reported(sentAt);
    const isConfigured = this.#leadership?.act() ?? true;
    if (isConfigured && !this.membership.shortfall) this.#confirmedAt = Math.max(this.#confirmedAt, sentAt);
    this.#reviewRole();
  }

  machineReplaced(): void {
    const before = this.#watchedBefore ?? this.watches.watchedIn(this.machine.tree);
    this.#watchedBefore = undefined;
    this.machine = this.#adoptMachine();
    for (const connection of this.clients) if (connection.order.hasReadBeforeWrite) connection.abort();
    this.watches.triggerDifferences(before, this.machine.tree);
    this.sessions.reviewAll();
    for (const connection of this.clients) this.clients.workSoon(connection);
    this.#leadership?.touchAll();
  }

  reviewRoleSoon(): void {
    this.env.clock.atTurnEnd(() => this.#reviewRole());
  }

  close(): void {
    this.role = undefined;
    this.#leadership?.end();
    for (const connection of this.clients) connection.abort();
  }

  /** To the leader, on to a quorum and back: two round trips, and one for jitter. */
  readonly #quorumTripMs = (): number => 3 * this.channel.roundTripMs;

  #adoptMachine(): ZooKeeperMachine {
    const machine = this.#client.local(ZOOKEEPER_MACHINE, ZooKeeperMachine);
    machine.tree.onChange = this.watches.trigger;
    machine.onEntry = this.fences.noteEntry;
    machine.onReplacing = () => (this.#watchedBefore ??= this.watches.watchedIn(machine.tree));
    machine.onSession = (id) => {
      this.sessions.review(id);
      this.#leadership?.touch(id);
    };
    return machine;
  }

  #report(): void {
    this.#port.tellLeader(
      writeReport({
        server: this.channel.name,
        isCaughtUp: this.replication.isReady(),
        lines: this.membership.ownLines,
        sessions: this.sessions.unreported(),
      }),
    );
  }

  #beat(): void {
    this.fences.beat();
    this.membership.beat();
    this.sessions.beat();
    this.#leadership?.beat();
    this.reportSoon();
    this.#reviewRole();
    const now = this.env.clock.now();
    for (const connection of this.clients) {
      if (this.#isOverdue(connection, now)) connection.abort();
      else connection.commands.flush();
    }
  }

  /**
   * A client that is connected takes its session for alive. It is heard at least every third of its timeout, so
   * no leader expires it within two thirds of that from our last report that was heard. We let it go before.
   */
  #isOverdue({ session, phase, hasMoved, isPaused, openedAt, activeAt }: Connection, now: number): boolean {
    if (!session)
      return now - openedAt > (phase === 'new' ? serverLimits.greetingMs : this.fences.sessionWaitMs);
    if (hasMoved) return now - activeAt > session.timeoutMs;
    if (isPaused && now + this.beatMs - activeAt > session.timeoutMs * (2 / 3)) return true;
    return (
      session.attachment !== LOCAL &&
      now + this.beatMs - Math.max(this.#confirmedAt, openedAt) > session.timeoutMs * (2 / 3)
    );
  }

  #reviewRole(): void {
    const previous = this.role;
    const role = (this.role = this.#currentRole());
    if (role === previous) return;
    const takesWrites = (one: Role | undefined): boolean => one !== undefined && one !== 'read-only';
    if (previous && !(takesWrites(previous) && takesWrites(role)))
      for (const connection of this.clients) connection.abort();
    const cause = this.membership.shortfall ? 'there are too few voters' : 'no leader with a quorum answers';
    this.env.log.info({}, role ? `Serving as ${role}` : `Not serving: ${cause}`);
    this.host.roleChanged();
  }

  #currentRole(): Role | undefined {
    const { settings, channel } = this;
    const givenUpBefore =
      this.env.clock.now() - Math.max(PATIENCE_MS, settings.tickTime) - this.#quorumTripMs();
    const wasServing = this.role !== undefined && this.role !== 'read-only';
    if (!settings.ensemble) return wasServing || this.replication.isReady() ? 'standalone' : undefined;
    const isCaughtUp =
      wasServing ||
      (this.replication.isReady() && this.machine.ensemble.lines.length > 0 && !this.membership.shortfall);
    if (!isCaughtUp || this.#confirmedAt <= givenUpBefore)
      return settings.readOnlyMode && this.startedAt <= givenUpBefore ? 'read-only' : undefined;
    if (this.#leadership) return 'leader';
    return channel.status().voters?.includes(channel.name) ? 'follower' : 'observer';
  }
}
