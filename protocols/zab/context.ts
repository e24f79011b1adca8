import { Context, type ContextEvents, type Setup } from '../../lib/consensus/context.js';
import { canFollow } from '../../lib/consensus/lineage.js';
import type { Sender } from '../../lib/consensus/messages.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { Epochs } from './epochs.js';
import type { Credentials, Header, ZabHeader } from './messages.js';
import { compareZxids, lastZxid } from './zxid.js';

/** These overtake bulk data, and may be lost. All others go down the FIFO link. */
const URGENT: ReadonlySet<Header['type']> = new Set([
  'notification',
  'decided',
  'ping',
  'pong',
  'takeOver',
  'survey',
  'survivor',
  'force',
  'acknowledged',
  'behind',
  'summary',
  'waiver',
  'raiseTokenFloor',
  'stop',
]);

/** Above 0 if `a` has the more recent history. */
export const compareHistories = (a: Credentials, b: Credentials): number =>
  a.epoch - b.epoch || compareZxids(a.zxid, b.zxid);

export class ZabContext extends Context {
  readonly state: Epochs;
  /** How long discovery waits for the disks of a majority, and a follower for its leader's first answer, if the usual was too short. */
  promiseTicks = 0;
  answerTicks = 0;

  constructor(
    override readonly stack: Stack<ZabHeader>,
    setup: Setup,
    private readonly serverId: number,
    events: ContextEvents,
  ) {
    super(stack, setup, events);
    this.state = new Epochs(this.storage, () => events.leaderChanged());
  }

  get credentials(): Credentials {
    return { epoch: this.state.currentEpoch, zxid: lastZxid(this.history), serverId: this.serverId };
  }

  /** Whether its cluster is one that we could be part of. `founders` is empty unless it means to found one. */
  mayFollow(name: string, { lineage }: Sender, founders: readonly string[]): boolean {
    if (canFollow(this.lineage, this.history.log.last, lineage))
      return founders.length === 0 || this.franchise.mayFoundWith(name, founders);
    this.noteRift(name, lineage);
    return false;
  }

  whenEpochsDurable(action: () => void): void {
    this.state.whenDurable(() => this.scope.run(action));
  }

  send(to: Member, header: Header, payload?: Buffer): void {
    this.stack.send(to, URGENT.has(header.type) ? 'urgent' : 'link', header, payload);
  }
}
