import type { OptionsOf, Stack } from '../../lib/core/layer.js';
import { memberSchema, type Member } from '../../lib/core/member.js';
import { standingSchema } from '../../lib/core/notice.js';
import { option } from '../../lib/core/options.js';
import { roundTripMs, roundTripTicks } from '../../lib/core/services/round-trip.js';
import type { VariantOf } from '../../lib/core/schema.js';

/** Where the sender is. A member with no view has the id '' and the number 0. */
const whereabouts = { viewId: 'string', viewNumber: 'long' } as const;

/**
 * All travel on the urgent lane, so no full window holds them up. Each is sent again until it is
 * answered, and harmless if repeated. An attempt is its leader and a serial number.
 */
export const gmsHeader = {
  /** To the coordinator of a group that should join ours. */
  announce: { standing: standingSchema },
  /** Asks for a newcomer, or a whole group, to be admitted. It counts only in answer to `invite`. */
  join: { ...whereabouts, members: [memberSchema], invited: 'boolean', askedAt: 'double' },
  /** Proves that traffic flows both ways, and how fast, before the group pauses for the newcomer, and says what that one must run. */
  invite: { layers: ['string'], askedAt: 'double' },
  /** Is the member whose name a newcomer claims still alive? */
  challenge: {},
  defend: {},
  nameTaken: { holder: memberSchema },
  leave: {},
  /** The sender has paused for a view change whose leader has fallen silent. */
  stuck: { viewId: 'string' },
  accuse: { viewId: 'string', memberId: 'string' },

  /** `viewId` is the view that the receiver is thought to be in. `invited` if that is not the leader's. */
  prepare: { serial: 'long', viewId: 'string', invited: 'boolean' },
  report: { serial: 'long', viewNumber: 'long', rank: 'int', counts: ['long'] },
  decline: { serial: 'long', ...whereabouts },
  /** `holders` are ranks in the receiver's view, and `together` ranks in the next one. */
  cut: {
    serial: 'long',
    number: 'long',
    members: [memberSchema],
    together: ['int'],
    merged: 'boolean',
    foundedAt: 'long',
    counts: ['long'],
    holders: ['int'],
  },
  /** How much of the cut the sender has yet to deliver. At 0 it is ready for the next view. */
  progress: { serial: 'long', remaining: 'long' },
  commit: { serial: 'long' },

  /** To the sender's coordinator, which may not reach that group by itself. */
  otherGroup: { standing: standingSchema },
} as const;

export type GmsHeader = typeof gmsHeader;
export type Header<Type extends keyof GmsHeader = keyof GmsHeader> = VariantOf<GmsHeader, Type>;

export const gmsOptions = {
  join_timeout: option
    .duration()
    .default(500)
    .describe('How long a starting member waits for silent addresses before it founds a group.'),
  leave_timeout: option.duration().default(3000).describe('How long a closing member waits to be let go.'),
  flush_timeout: option
    .duration({ min: 100 })
    .default(4000)
    .describe('A member that holds up a view change for this long is left out of the view.'),
  max_bundling_time: option
    .duration({ min: 0 })
    .default(20)
    .describe('How long joins and leaves are collected, so that they share one view change.'),
};

export const TICK_MS = 50;
export const ticksIn = (ms: number): number => Math.ceil(ms / TICK_MS);

/** A view is named after the attempt that made it. */
export const viewIdOf = (leader: Member, serial: number): string => `${leader.id}-${serial}`;

export class GmsContext {
  constructor(
    readonly stack: Stack<GmsHeader>,
    readonly options: OptionsOf<typeof gmsOptions>,
    /** Call it on taking up work that needs ticks. */
    readonly startTicks: () => void,
  ) {}

  get whereabouts(): { viewId: string; viewNumber: number } {
    const { view } = this.stack;
    return { viewId: view?.id ?? '', viewNumber: view?.number ?? 0 };
  }

  /** The longest to any member. */
  get roundTripMs(): number {
    return roundTripMs(this.stack);
  }

  get roundTripTicks(): number {
    return roundTripTicks(this.stack, TICK_MS);
  }

  /** How long an answer may take, with jitter. It is 0 on a fast link. */
  get answerMs(): number {
    return 1.5 * this.roundTripTicks * TICK_MS;
  }

  isSelf({ id }: Member): boolean {
    return id === this.stack.self.id;
  }

  askToJoin(coordinator: Member, members: readonly Member[], invited: boolean): void {
    const askedAt = this.stack.env.clock.now();
    this.send(coordinator, { type: 'join', ...this.whereabouts, members, invited, askedAt });
  }

  send(to: Member | undefined, header: Header): void {
    this.stack.send(to, 'urgent', header);
  }
}
