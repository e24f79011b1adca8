import type { LeaderServicePort } from '../../../core/services/replication.js';
import type { Clock } from '../../../util/clock.js';
import type { Settings } from '../../config/settings.js';
import { deleteContainer } from '../../state/commands.js';
import type { Tree } from '../../state/tree.js';

/** So that a great many do not hold up the clients' writes. The rest follow at the next check. */
const MAX_DELETES_PER_CHECK = 2000;

/** Proposes to delete the containers that have become empty, and the TTL nodes whose time is up. */
export class ContainerManager {
  #checkedAt: number;

  constructor(
    private readonly settings: Pick<Settings, 'containerCheckIntervalMs' | 'containerMaxNeverUsedMs'>,
    private readonly clock: Clock,
    private readonly port: Pick<LeaderServicePort, 'time' | 'proposeAsLeader'>,
  ) {
    this.#checkedAt = clock.now();
  }

  check(tree: Tree): void {
    const { settings, clock, port } = this;
    if (clock.now() - this.#checkedAt < settings.containerCheckIntervalMs) return;
    const time = port.time();
    const neverUsedMs = settings.containerMaxNeverUsedMs;
    let left = MAX_DELETES_PER_CHECK;
    for (const node of tree.containersAndTtls) {
      if (!node.isExpired(time, neverUsedMs)) continue;
      if (left-- === 0 || !port.proposeAsLeader(deleteContainer(node.path, neverUsedMs))) return;
    }
    this.#checkedAt = clock.now();
  }
}
