import { messageOf } from '../../core/errors.js';
import { NO_BYTES } from '../../core/message.js';
import type { AgentPort, Call } from '../../core/replication.js';
import { formatServerEntry } from '../config/server-entry.js';
import { JuteReader } from '../protocol/jute.js';
import { configure, expire, reap } from '../state/commands.js';
import { ExpiryBuckets } from './expiry.js';
import { callTo } from './request.js';
import type { Service } from './service.js';

/** So that a great many do not hold up the clients' writes. The rest follow at the next beat. */
const REAPS_PER_BEAT = 2000;

/** What only the leader does, for one term: it expires sessions, removes spent nodes, and changes the voters. */
export class Leadership {
  readonly #expiry: ExpiryBuckets;
  readonly #ended = new AbortController();
  #barrier: Call | undefined;
  #sweptAt: number;
  #isChangingVoters = false;
  /** Until all that earlier leaders committed is applied here, our sessions and our list of servers may be old. */
  #isUpToDate = false;

  constructor(
    private readonly service: Service,
    private readonly port: AgentPort,
  ) {
    this.#expiry = new ExpiryBuckets(service.beatMs);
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

  takeReport(report: Buffer): void {
    const reader = new JuteReader(report);
    while (reader.remaining >= 8) this.touch(reader.long());
  }

  beat(): void {
    this.#expiry.beat();
  }

  /** Call it when a quorum has just confirmed us. A leader that is cut off hears no reports, and must not judge. */
  act(): void {
    const { machine, settings } = this.service;
    if (!this.#isUpToDate) return;
    for (const id of this.#expiry.due()) {
      const session = machine.sessions.get(id);
      if (!session || this.port.decree(expire(id, session.attachment))) this.#expiry.delete(id);
    }
    this.#sweep();
    if (settings.ensemble) this.#keepEnsemble(settings.ensemble.servers.map(formatServerEntry));
  }

  end(): void {
    this.#ended.abort();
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
      reject: () => env.clock.atTurnEnd(() => this.#ended.signal.aborted || this.#catchUp()),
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
      if (node.isSpent(time, neverUsedMs) && !(left-- > 0 && this.port.decree(reap(node.path, neverUsedMs))))
        return;
    }
    this.#sweptAt = env.clock.now();
  }

  #keepEnsemble(lines: readonly string[]): void {
    const { service } = this;
    if (service.machine.ensemble.yieldsTo(lines)) return void this.port.decree(configure(lines));
    const change = service.nextVoterChange();
    if (!change || this.#isChangingVoters) return;
    this.#isChangingVoters = true;
    const { signal } = this.#ended;
    service.channel[change.call](change.name, { signal })
      .catch(
        (error: unknown) =>
          signal.aborted ||
          service.complain(`Could not change the vote of ${change.name}. ${messageOf(error)}`),
      )
      .finally(() => (this.#isChangingVoters = false));
  }
}
