import type { Room } from 'socket.io-adapter';
import { covers, type Cursor, type VectorClock } from './vector-clock.js';

/** A client whose latest offset is `sent` has all that was meant for it, up to its server's offset `at`. */
export interface Checkpoint {
  readonly sent: unknown;
  readonly at: string;
}

/** What another server needs to work out which events a client has missed. */
export interface Position {
  readonly nsp: string;
  readonly rooms: Room[];
  /** Since this one, the socket has stayed in `rooms`, and the log has every event that it was sent. */
  readonly stable: Checkpoint;
  /** When it disconnected. */
  readonly last: Checkpoint;
}

/** The session of a client that has disconnected. */
export interface StoredSession {
  readonly sid: string;
  readonly data: unknown;
  readonly position: Position;
}

/** The events that a client has missed, up to a member's offset. */
export interface Replay {
  readonly events: unknown[][];
  readonly offset: string;
}

/** Where the replay starts for a client that gives this offset. Undefined if no replay would be exact. */
export function resumeCursor(
  { stable, last }: Position,
  offset: string,
  clock: VectorClock,
): Cursor | undefined {
  const [from, given, until] = [stable.at, offset, last.at].map((text) => clock.parse(text));
  if (offset === last.sent) return until;
  if (offset === stable.sent) return from;
  if (!from || !given || !until) return undefined;
  return covers(given, from) && !covers(from, given) && covers(until, given) ? given : undefined;
}
