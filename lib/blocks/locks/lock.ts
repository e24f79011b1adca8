import { checkName } from '../../core/names.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import { locks } from './lock-machine.js';
import { Lockable } from './lockable.js';

/** One holder in the whole cluster, in the order of asking. It is not reentrant. */
export class Lock extends Lockable {
  /** Handles of one name are the same lock. A handle is cheap, and needs no closing. */
  constructor(
    channel: BlockHost,
    /** The lock's name. */
    readonly name: string,
  ) {
    const block = blockAt(channel, locks, 'Lock');
    checkName('The name of a lock', name);
    super(block, { lock: `lock ${name}`, permits: 1 });
  }
}
