import type { ValueOf, VariantOf } from '../core/schema.js';
import { lineageSchema, positionSchema as position } from './lineage.js';
import { votersSchema } from './voters.js';

/**
 * On every message. `term`: the latest term or epoch that the sender has accepted. `leaving`: it is closing.
 * `observer`: its own list says that it must never vote.
 */
export const from = {
  term: 'long',
  disk: 'string',
  leaving: 'boolean',
  observer: 'boolean',
  lineage: lineageSchema,
} as const;

export type Sender = ValueOf<typeof from>;

/** The messages that are the same in every protocol. */
export const commonHeader = {
  /** From the leader to its successor, which has all of its log: take the lead now. */
  takeOver: { from },

  wish: { from, id: 'long', kind: 'string', name: 'string' },
  verdict: { from, id: 'long', kind: 'string', reason: 'string', votersIndex: 'long' },

  /** A forced recovery: who is left, and then to the one whose log ends at `last`, lead these voters. */
  survey: { from },
  survivor: { from, last: position, time: 'long', hasLeader: 'boolean' },
  force: { from, seats: votersSchema.seats, term: 'long', last: position },
} as const;

type Common = typeof commonHeader;
export type CommonHeader<Type extends keyof Common = keyof Common> = VariantOf<Common, Type>;
