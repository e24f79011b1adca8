import { Context, type ContextEvents, type Setup } from '../../lib/consensus/context.js';
import type { Stack } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import type { Header, RaftHeader } from './messages.js';
import { RaftState } from './raft-state.js';

/** These keep their order, and wait their turn behind bulk data. The others overtake them, and may be lost. */
const ON_LINK: ReadonlySet<Header['type']> = new Set([
  'history',
  'append',
  'appended',
  'rejected',
  'snapshot',
  'stored',
  'request',
  'verdict',
]);

export class RaftContext extends Context {
  readonly state: RaftState;

  constructor(
    override readonly stack: Stack<RaftHeader>,
    setup: Setup,
    events: ContextEvents,
  ) {
    super(stack, setup, events);
    this.state = new RaftState(this.storage.hardState, () => events.leaderChanged());
    // A crash can keep entries of a term and lose the term itself. No vote had left by then.
    this.state.tryAdvanceTerm(this.storage.log.last.term);
  }

  /** The only way out, so that no message can leave before the term and vote behind it are on disk. */
  send(to: Member, header: Header, payload?: Buffer): void {
    const lane = ON_LINK.has(header.type) ? 'link' : 'urgent';
    this.state.whenDurable(() => this.scope.run(() => this.stack.send(to, lane, header, payload)));
  }
}
