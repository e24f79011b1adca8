import { NO_BYTES } from '../../core/message.js';
import type { LeaderServicePort, Call } from '../../core/services/replication.js';
import { expire, reap } from '../state/commands.js';
import { EnsembleKeeper } from './ensemble-keeper.js';
import { ExpiryBuckets } from './expiry.js';
import type { Report } from './report.js';
import { callTo } from './request.js';
import type { Service } from './service.js';

/** So that a great many do not hold up the clients' writes. The rest follow at the next beat. */
const REAPS_PER_BEAT = 2000;

/** What only the leader does, for one term: it expires sessions, removes spent nodes, and changes the voters. */
export class Leadership {
  readonly #expiry: ExpiryBuckets;
  readonly #keeper: EnsembleKeeper | undefined;
  #hasEnded = false;
  #barrier: Call | undefined;
  #sweptAt: number;
  /** Until all that earlier leaders committed is applied here, our sessions and our list of servers may be old. */
  #isUpToDate = false;

  constructor(
    private readonly service: Service,
    private readonly port: LeaderServicePort,
  ) {
    this.#expiry = new ExpiryBuckets(service.beatMs);
    if (service.settings.ensemble)
      this.#keeper = new EnsembleKeeper(service.consensus, port, service.env, service.reportSoon);
    this.#sweptAt = service.env.clock.now();
    this.#catchUp();
    this.touchAll();
  }

  /** A new leader does not know who was silent before, so each session gets a full timeout. */
  touchAll(): void {
    for (const id of this.service.machine.sessions.keys()) this.touch(id);
  }

  touch(id: bigint): void {
    const session = this.service.machine.sessions.get(id);
    if (session) this.#expiry.touch(id, session.timeoutMs);
    else this.#expiry.delete(id);
  }

  takeReport(report: Report): void {
    for (const id of report.sessions) this.touch(id);
    this.#keeper?.takeReport(report);
  }

  /** No client can keep its session alive while the ensemble has too few voters to serve. */
  beat(): void {
    if (!this.service.membership.shortfall) this.#expiry.beat();
  }

  /**
   * Call it when a quorum has just confirmed us. A leader that is cut off hears no reports, and must not judge.
   * False while the configuration that is applied here may not be the one in force.
   */
  act(): boolean {
    const { machine } = this.service;
    if (!this.#isUpToDate) return false;
    for (const id of this.#expiry.due()) {
      const session = machine.sessions.get(id);
      if (!session || this.port.proposeAsLeader(expire(id, session.attachment))) this.#expiry.delete(id);
    }
    this.#sweep();
    return this.#keeper?.review(machine.ensemble) ?? true;
  }

  end(): void {
    this.#hasEnded = true;
    this.#keeper?.end();
    this.#isUpToDate = false;
    if (this.#barrier) this.#barrier.withdrawn = true;
  }

  #catchUp(): void {
    const { replication, env } = this.service;
    this.#barrier = callTo('query', NO_BYTES, {
      resolve: () => {
        this.#isUpToDate = true;
        this.service.reportSoon();
      },
      reject: () => env.clock.atTurnEnd(() => this.#hasEnded || this.#catchUp()),
    });
    replication.call(this.#barrier, true);
  }

  #sweep(): void {
    const { machine, settings, env } = this.service;
    if (env.clock.now() - this.#sweptAt < settings.containerCheckIntervalMs) return;
    const time = this.port.time();
    const neverUsedMs = settings.containerMaxNeverUsedMs;
    let left = REAPS_PER_BEAT;
    for (const node of machine.tree.perishables) {
      if (
        node.isSpent(time, neverUsedMs) &&
        !(left-- > 0 && this.port.proposeAsLeader(reap(node.path, neverUsedMs)))
      )
        return;
    }
    this.#sweptAt = env.clock.now();
  }
}
