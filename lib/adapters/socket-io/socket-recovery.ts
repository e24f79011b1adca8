import type { Buffer } from 'node:buffer';
import type { Namespace, Socket } from 'socket.io';
import type { Session } from 'socket.io-adapter';
import { queueMicrotask } from '../../util/real-time.js';
import type { Bus } from './bus.js';
import { decode, encode } from './protocol/codec.js';
import { EVENT, hostSocket } from './protocol/host.js';
import type { SessionCopy } from './recovery/session-store.js';
import type { Checkpoint, Position, Replay, StoredSession } from './recovery/session.js';
import { isOffsetOrMark } from './recovery/vector-clock.js';

/** The options of a Socket.IO server that recovery depends on. */
export interface RecoveryOptions {
  readonly maxDisconnectionDuration: number;
  /** How long a client may be gone before its server notices. */
  readonly detectionMs: number;
  readonly maxBytes: number;
  readonly timeoutMs: number;
}

interface Progress {
  readonly pid: string;
  /** The offset that the client has once it has read all that was written to it. */
  sent: unknown;
  stable: Checkpoint;
  /** Of the session that it saves next. Undefined if it may have missed an event. */
  version: number | undefined;
}

interface Restored {
  readonly replay: Replay;
  readonly position: Position;
  readonly version: number;
}

/** Socket.IO's ids have 20 characters. A client chooses this one, and it goes to every member. */
const MAX_PID_LENGTH = 64;

/** Connection state recovery for the sockets of one namespace of one server. */
export class SocketRecovery {
  readonly #connected = new Map<string, Progress>();
  /** Sockets whose session is restored, and which have yet to pass the middlewares. */
  readonly #restored = new Map<string, Restored>();
  readonly #byPid = new Map<string, Socket>();
  /** The session that `surrender` is saving. */
  #claimed: string | undefined;

  constructor(
    private readonly bus: Bus,
    private readonly nsp: Namespace,
    private readonly options: RecoveryOptions,
  ) {
    bus.history.retain(options.maxDisconnectionDuration + options.detectionMs, options.maxBytes);
  }

  /** The offset of an event that is going out. One that the log lacks gets a mark, from which no replay can start. */
  offsetOf(isLogged: boolean): string {
    const { clock } = this.bus.history;
    return isLogged && clock.hasView ? clock.offset : clock.mark();
  }

  sent({ id }: Socket, offset: string, isLogged: boolean): void {
    const progress = this.#connected.get(id);
    if (!progress) return;
    progress.sent = offset;
    if (!isLogged) progress.stable = this.#checkpoint(offset);
  }

  /** Socket.IO's first step for a socket that connects is to put it in a room, so this also tells of that. */
  roomsChanged(id: string): void {
    const progress = this.#connected.get(id);
    const socket = this.nsp.sockets.get(id);
    if (progress) progress.stable = this.#checkpoint(progress.sent);
    else if (socket) this.#connect(socket);
  }

  forget(id: string): void {
    const progress = this.#connected.get(id);
    if (progress) this.#byPid.delete(progress.pid);
    this.#connected.delete(id);
    this.#restored.delete(id);
  }

  /** A client that changes its network comes back long before its old server would notice that it has gone. */
  surrender(pid: string): void {
    const socket = this.#byPid.get(pid);
    if (!socket) return;
    this.#claimed = pid;
    try {
      hostSocket(socket)._onclose('transport close');
    } finally {
      this.#claimed = undefined;
    }
    socket.conn.close();
  }

  /** Makes every client reconnect, and find that it has not recovered. */
  abandonAll(): void {
    for (const progress of this.#connected.values()) progress.version = undefined;
    for (const socket of this.nsp.sockets.values()) socket.conn.close();
  }

  persist({ sid, pid, rooms, data }: Omit<Session, 'missedPackets'>): void {
    const progress = this.#connected.get(sid);
    if (progress?.version === undefined) return;
    const { version, stable, sent } = progress;
    const position = { nsp: this.nsp.name, rooms, stable, last: this.#checkpoint(sent) };
    const session = encode({ sid, data, position } satisfies StoredSession, true);
    const ttl = this.options.maxDisconnectionDuration;
    this.bus.save({ type: 'session', nsp: this.nsp.name, pid, version, ttl, session }, pid === this.#claimed);
  }

  async restore(pid: string, offset: string): Promise<Session | undefined> {
    if (pid.length > MAX_PID_LENGTH) return undefined;
    const { timeoutMs } = this.options;
    const copies = await this.#claim(pid);
    const version = Math.max(...[...copies.values()].map((copy) => copy.version));
    const [, { session } = {}] = [...copies].find(([, copy]) => copy.version === version) ?? [];
    if (!session) return undefined;
    const { sid, data, position } = decode(session as Buffer) as StoredSession;
    const replay =
      (await this.bus.history.replay(position, offset, timeoutMs)) ??
      (await this.bus.replayFromPeer(new Set(copies.keys()), position, offset, timeoutMs));
    if (!replay || !this.#eventsAfter(replay, position)) return undefined;
    this.#restored.set(sid, { replay, position, version });
    // Socket.IO would send these before the middlewares run, and lose whatever is broadcast while they do.
    return { sid, pid, rooms: position.rooms, data, missedPackets: [] };
  }

  /** A member that is late does not hold the client up for good: it takes the claim when it reads on. */
  #claim(pid: string): Promise<Map<string, SessionCopy>> {
    const copies = new Map<string, SessionCopy>();
    return new Promise((resolve) =>
      this.bus.request(undefined, { type: 'claim', nsp: this.nsp.name, pid }, this.options.timeoutMs, {
        value: (copy, from) => copies.set(from, copy as SessionCopy),
        end: () => resolve(copies),
      }),
    );
  }

  /** Runs in the same turn in which the socket starts to get broadcasts, so none falls in between. */
  #connect(socket: Socket): void {
    const restored = this.#restored.get(socket.id);
    this.#restored.delete(socket.id);
    const later = restored ? this.#eventsAfter(restored.replay, restored.position) : [];
    // A client keeps its offset from one session to the next.
    const { offset } = socket.handshake.auth;
    let sent: unknown = isOffsetOrMark(offset) ? offset : undefined;
    // One more is the tombstone's.
    const version = later && (restored ? restored.version + 2 : 0);
    const { pid } = hostSocket(socket);
    const progress = { pid, sent, stable: this.#checkpoint(sent), version };
    this.#byPid.set(pid, socket);
    this.#connected.set(socket.id, progress);
    if (!later) {
      socket.conn.close();
      // The connection does not list this socket yet, and so would leave it connected for good.
      return queueMicrotask(() => hostSocket(socket)._onclose('forced close'));
    }
    for (const data of [...(restored?.replay.events ?? []), ...later])
      hostSocket(socket).packet({ type: EVENT, data: [...data, (sent = this.offsetOf(false))] });
    progress.sent = sent;
    progress.stable = this.#checkpoint(sent);
  }

  #eventsAfter({ offset }: Replay, { nsp, rooms }: Position): unknown[][] | undefined {
    const { clock, log } = this.bus.history;
    const cursor = clock.parse(offset);
    return cursor && log.after(cursor, nsp, new Set(rooms));
  }

  #checkpoint(sent: unknown): Checkpoint {
    return { sent, at: this.bus.history.clock.offset };
  }
}
