import type { BroadcastFlags, BroadcastOptions, Room } from 'socket.io-adapter';

/** The sockets of a namespace that an operation is for. An empty list is left out. */
export interface Audience {
  readonly nsp: string;
  readonly rooms?: Room[] | undefined;
  readonly except?: Room[] | undefined;
}

/** An event for clients. */
export interface Broadcast extends Audience {
  readonly type: 'broadcast';
  readonly data: unknown[];
  readonly flags: BroadcastFlags | undefined;
  /** Numbers the sender's broadcasts, from 1. Those that recovery leaves out have none. */
  readonly seq: number | undefined;
}

/** What every other server of a namespace does, with no answer. */
export type Command = Audience &
  (
    | { readonly type: 'join' | 'leave'; readonly targets: Room[] }
    | { readonly type: 'disconnect'; readonly close: boolean }
    | { readonly type: 'serverSideEmit'; readonly data: unknown[] }
  );

/** What every other server of a namespace answers. */
export type Query = Audience &
  (
    | { readonly type: 'serverCount' | 'fetchSockets' | 'allRooms' }
    | { readonly type: 'serverSideEmit'; readonly data: unknown[] }
    | { readonly type: 'broadcast'; readonly data: unknown[]; readonly flags: BroadcastFlags | undefined }
  );

/** Asks each member for its copy of a session, which can be used only once. */
export interface Claim {
  readonly type: 'claim';
  readonly nsp: string;
  readonly pid: string;
}

/** The session of a client that has disconnected. */
export interface SavedSession {
  readonly type: 'session';
  readonly nsp: string;
  readonly pid: string;
  readonly version: number;
  readonly ttl: number;
  readonly session: Uint8Array;
}

/** All of these go through one topic, so they arrive in the order in which their member sent them. */
export type Message =
  | Broadcast
  | Command
  | SavedSession
  | { readonly type: 'request'; readonly id: number; readonly query: Query | Claim }
  /** The sender has an adapter, and `seq` is that of its latest broadcast. */
  | { readonly type: 'hello'; readonly seq: number };

const listOf = (rooms: Set<Room> | undefined): Room[] | undefined => (rooms?.size ? [...rooms] : undefined);

export const audienceOf = (nsp: string, { rooms, except }: BroadcastOptions): Audience => ({
  nsp,
  rooms: listOf(rooms),
  except: listOf(except),
});

const NO_ROOMS = new Set<Room>();
const setOf = (rooms: Room[] | undefined): Set<Room> => (rooms ? new Set(rooms) : NO_ROOMS);

export const optionsOf = ({ rooms, except }: Audience, flags?: BroadcastFlags): BroadcastOptions => ({
  rooms: setOf(rooms),
  except: setOf(except),
  flags,
});

/** Whether a socket in these rooms belongs to the audience. */
export const includes = ({ rooms, except }: Audience, joined: ReadonlySet<Room>): boolean =>
  (rooms?.some((room) => joined.has(room)) ?? true) && !except?.some((room) => joined.has(room));
