import { NO_BYTES } from '../../../core/message.js';
import type { Call } from '../../../core/services/replication.js';
import type { Clock } from '../../../util/clock.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import type { Backend } from '../backend.js';
import { callTo } from '../commands/call.js';
import type { ContainerManager } from './container-manager.js';
import type { Reconfigurator } from './reconfigurator.js';
import type { ServerReport } from './report.js';
import type { SessionExpirer } from './session-expirer.js';

/** Runs what only the leader does, for one term, and only when the leader's knowledge is current. */
export class LeaderTasks {
  #hasEnded = false;
  #barrier: Call | undefined;
  /** Until all that earlier leaders committed is applied here, our sessions and our list of servers may be old. */
  #isUpToDate = false;

  constructor(
    readonly sessions: SessionExpirer,
    private readonly containers: ContainerManager,
    /** A standalone server has none. */
    private readonly reconfigurator: Reconfigurator | undefined,
    private readonly backend: Pick<Backend, 'call'>,
    private readonly clock: Clock,
    private readonly caughtUp: () => void,
  ) {
    this.#catchUp();
  }

  takeReport(report: ServerReport): void {
    for (const id of report.sessions) this.sessions.touch(id);
    this.reconfigurator?.takeReport(report);
  }

  /**
   * Call it when a quorum has just confirmed us. A leader that is cut off hears no reports, and must expire nothing.
   * Returns false while the configuration that is applied here may not be the one in force.
   */
  run({ tree, ensemble }: ZooKeeperMachine): boolean {
    if (!this.#isUpToDate) return false;
    this.sessions.expireDue();
    this.containers.check(tree);
    return this.reconfigurator?.review(ensemble) ?? true;
  }

  end(): void {
    this.#hasEnded = true;
    this.reconfigurator?.end();
    this.#isUpToDate = false;
    if (this.#barrier) this.#barrier.withdrawn = true;
  }

  #catchUp(): void {
    this.#barrier = callTo('query', NO_BYTES, {
      resolve: () => {
        this.#isUpToDate = true;
        this.caughtUp();
      },
      reject: () => this.clock.atTurnEnd(() => this.#hasEnded || this.#catchUp()),
    });
    this.backend.call(this.#barrier, true);
  }
}
