import type { Env } from '../../../core/env.js';
import type { LeaderService, LeaderServicePort } from '../../../core/services/replication.js';
import { every, oncePerTurn } from '../../../util/timing.js';
import type { Settings } from '../../config/settings.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import type { Backend } from '../backend.js';
import { CommandQueue } from '../commands/command-queue.js';
import { Preconditions } from '../commands/preconditions.js';
import { ConnectionFactory } from '../connections/connection-factory.js';
import { QuorumMonitor } from '../ensemble/quorum-monitor.js';
import { RoleTracker } from '../ensemble/role-tracker.js';
import { ContainerManager } from '../leader/container-manager.js';
import { LeaderTasks } from '../leader/leader-tasks.js';
import { Reconfigurator } from '../leader/reconfigurator.js';
import { readReport, writeReport } from '../leader/report.js';
import { SessionExpirer } from '../leader/session-expirer.js';
import {
  configurationWords,
  connectionWords,
  FourLetterWords,
  metricWords,
  stateWords,
  watchWords,
  type ClientPorts,
} from '../monitoring/four-letter-words.js';
import { healthOf } from '../monitoring/health.js';
import { metricsOf } from '../monitoring/metrics.js';
import { createChains } from '../requests/processors.js';
import type { Role } from '../role.js';
import { SessionTracker } from '../sessions/session-tracker.js';
import { WatchManager, type WatchedNodes } from '../watch-manager.js';

const MAX_HEARTBEAT_MS = 250;
const HEARTBEATS_PER_MIN_TIMEOUT = 8;

export interface ServiceHost {
  /** A fault of ours, after which the server must stop. */
  fail(error: unknown): void;
  roleChanged(): void;
  ports(): ClientPorts;
}

/** Wires up the parts of a server, and passes the events of the backend and of the heartbeat timer on to them. */
export class Service implements LeaderService {
  readonly connections: ConnectionFactory;
  /** How often this server reports to the leader, and so how exact a session's expiry is. */
  readonly #heartbeatMs: number;
  readonly #port: LeaderServicePort;
  readonly #quorum: QuorumMonitor;
  readonly #roles: RoleTracker;
  readonly #preconditions: Preconditions;
  readonly #sessions: SessionTracker;
  readonly #watches: WatchManager;
  readonly #reportSoon: () => void;
  #machine: ZooKeeperMachine;
  #leader: LeaderTasks | undefined;
  /** Set while a snapshot is restored. The old tree has been freed by then, so requests wait. */
  #watchedBefore: WatchedNodes | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly env: Env,
    private readonly backend: Backend,
    host: ServiceHost,
  ) {
    const { clock } = env;
    const machine = (): ZooKeeperMachine => this.#machine;
    const role = (): Role | undefined => this.role;
    this.#heartbeatMs = Math.min(
      MAX_HEARTBEAT_MS,
      Math.ceil(settings.minSessionTimeout / HEARTBEATS_PER_MIN_TIMEOUT),
    );
    this.#port = backend.setLeaderService(this);

    const quorum = (this.#quorum = new QuorumMonitor(settings, env, backend, () => this.#machine.ensemble));
    const roles = (this.#roles = new RoleTracker(settings, env, backend, quorum, (mustReconnect) => {
      if (mustReconnect) this.connections.abortAll();
      host.roleChanged();
    }));
    const preconditions = (this.#preconditions = new Preconditions(clock, backend, quorum));
    const sessions = (this.#sessions = new SessionTracker(settings, env.random, this.#heartbeatMs, machine));
    const watches = (this.#watches = new WatchManager(() => this.#machine.tree.zxid));
    const chains = createChains(backend, machine, sessions, quorum);
    const commandQueue = (): CommandQueue => new CommandQueue(backend, preconditions, clock);
    const connections = (this.connections = new ConnectionFactory(settings, env, watches, commandQueue, {
      isRestoring: () => this.#watchedBefore !== undefined,
      answerFourLetterWord: (input) => words.answer(input, roles.role),
      connect: (connection, request) => sessions.connect(connection, request, roles.role),
      process: (request, connection) => roles.role && chains[roles.role](request, connection),
      touch: (connection) => sessions.touch(connection),
      closed: (connection) => sessions.detach(connection),
      fail: (error) => host.fail(error),
    }));

    const { channel } = backend;
    const metrics = metricsOf(channel, clock, machine, roles, connections, sessions, watches);
    const words: FourLetterWords = new FourLetterWords(settings, {
      ...metricWords(metrics, channel),
      ...configurationWords(settings, machine, () => host.ports()),
      ...connectionWords(connections, clock, machine),
      ...stateWords(machine, connections),
      ...watchWords(watches),
    });
    backend.setStatusReporter(healthOf(backend, role, quorum, metrics));

    this.#machine = this.#adoptMachine();
    this.#reportSoon = oncePerTurn(clock, () => this.#report());
    every(clock, this.#heartbeatMs, () => this.#onHeartbeat());
  }

  /** Undefined while it serves nobody. */
  get role(): Role | undefined {
    return this.#roles.role;
  }

  leaderChanged(leads: boolean): void {
    this.#leader?.end();
    this.#leader = leads ? this.#startLeaderTasks() : undefined;
    this.#roles.isLeader = leads;
    this.#reportSoon();
    this.reviewRoleSoon();
  }

  note(report: Buffer): void {
    this.#leader?.takeReport(readReport(report));
  }

  noteHeard(sentAt: number): void {
    this.#sessions.reported(sentAt);
    const isConfigured = this.#leader?.run(this.#machine) ?? true;
    if (isConfigured) this.#roles.confirm(sentAt);
    this.#roles.review();
  }

  machineReplaced(): void {
    const { connections } = this;
    const before = this.#watchedBefore ?? this.#watches.watchedIn(this.#machine.tree);
    this.#watchedBefore = undefined;
    this.#machine = this.#adoptMachine();
    for (const connection of connections) if (connection.requests.hasReadBeforeWrite) connection.abort();
    this.#watches.triggerDifferences(before, this.#machine.tree);
    this.#sessions.reviewAll();
    for (const connection of connections) {
      // These events have the snapshot's zxid, and must still come before the replies to the writes in it.
      connection.output.releaseEvents();
      connections.workSoon(connection);
    }
    this.#leader?.sessions.touchAll();
  }

  reviewRoleSoon(): void {
    this.env.clock.atTurnEnd(() => this.#roles.review());
  }

  close(): void {
    this.#roles.role = undefined;
    this.#leader?.end();
    this.connections.abortAll();
  }

  #startLeaderTasks(): LeaderTasks {
    const { settings, env, backend } = this;
    return new LeaderTasks(
      new SessionExpirer(this.#heartbeatMs, () => this.#machine, this.#port),
      new ContainerManager(settings, env.clock, this.#port),
      settings.ensemble && new Reconfigurator(backend, this.#port, env, this.#reportSoon),
      backend,
      env.clock,
      this.#reportSoon,
    );
  }

  #adoptMachine(): ZooKeeperMachine {
    const machine = this.backend.localMachine();
    machine.tree.onChange = this.#watches.trigger;
    machine.onEntry = this.#preconditions.noteEntry;
    machine.onReplacing = () => (this.#watchedBefore ??= this.#watches.watchedIn(machine.tree));
    machine.onSession = (id) => {
      this.#sessions.review(id);
      this.#leader?.sessions.touch(id);
    };
    return machine;
  }

  #report(): void {
    this.#port.tellLeader(
      writeReport({
        server: this.backend.channel.name,
        isCaughtUp: this.backend.isReady(),
        lines: this.#quorum.ownLines,
        sessions: this.#sessions.unreported(),
      }),
    );
  }

  #onHeartbeat(): void {
    this.#preconditions.onHeartbeat();
    this.#quorum.onHeartbeat();
    this.#sessions.onHeartbeat();
    // No client can keep its session alive while there are too few voters to serve, so that time does not count.
    if (this.#leader && !this.#quorum.whyTooFewVoters) this.#leader.sessions.onHeartbeat();
    this.#reportSoon();
    this.#roles.review();
    this.connections.onHeartbeat(
      this.#heartbeatMs,
      this.#roles.confirmedAt,
      this.#preconditions.sessionWaitMs,
    );
  }
}
