import type { Buffer } from 'node:buffer';
import type { View } from '../../../core/view.js';
import type { Broadcast } from '../protocol/messages.js';
import { PacketLog } from './packet-log.js';
import { SessionStore } from './session-store.js';
import { resumeCursor, type Position, type Replay } from './session.js';
import { covers, VectorClock, type Cursor } from './vector-clock.js';

const TRIM_INTERVAL_MS = 10_000;

/** What one member keeps for connection state recovery, and whether that is complete. */
export class History {
  readonly clock = new VectorClock();
  readonly log = new PacketLog(this.clock);
  readonly sessions = new SessionStore();
  /** Members whose earlier broadcasts came before this member had clients, and which it has yet to hear from. */
  #elders: Set<string> | undefined;
  readonly #waiters = new Set<() => void>();
  #trimmer: NodeJS.Timeout | undefined;

  constructor(
    /** Whether every member of the view has told how far its broadcasts have come. */
    private readonly hasHeardAll: () => boolean,
    /** Called when this member's clients may have missed a broadcast. */
    private readonly onGap: () => void,
  ) {}

  retain(retentionMs: number, maxBytes: number): void {
    this.log.retain(retentionMs, maxBytes);
    this.sessions.retain(maxBytes);
    this.#trimmer ??= setInterval(() => {
      this.log.trim(performance.now());
      this.sessions.trim(performance.now());
    }, TRIM_INTERVAL_MS).unref();
  }

  /** `hasLostUnheard` tells that a member has left whose broadcasts this one knows nothing of. */
  install(view: View, hasLostUnheard: boolean): void {
    this.clock.install(view);
    const elders = this.#elders;
    if (!elders || hasLostUnheard) this.log.reset();
    const members = elders ? view.together.filter(({ id }) => elders.has(id)) : view.members;
    this.#elders = new Set(members.map(({ id }) => id));
    this.wake();
  }

  /** Notes that `sender` has sent `seq` broadcasts so far. */
  expect(sender: string, seq: number): void {
    const isElder = this.#elders?.delete(sender);
    if (seq <= this.clock.seqOf(sender)) return;
    this.clock.advance(sender, seq);
    this.log.reset();
    if (!isElder) this.onGap();
  }

  record(sender: string, seq: number, broadcast: Broadcast, encoded: Buffer): void {
    this.expect(sender, seq - 1);
    this.clock.advance(sender, seq);
    this.log.append(sender, seq, broadcast, encoded);
    this.wake();
  }

  /** Call it when `hasHeardAll` may have changed. */
  wake(): void {
    if (this.#waiters.size > 0) for (const check of this.#waiters) check();
  }

  /** Undefined if this member cannot tell exactly what the client has missed. */
  async replay(position: Position, offset: string, timeoutMs: number): Promise<Replay | undefined> {
    const until = await this.reach(position.last.at, timeoutMs);
    // A member that has left may have got broadcasts through to the client's server, and not to this one.
    if (!until || [...until.seqs].some(([id, seq]) => this.clock.seqOf(id) < seq)) return undefined;
    const cursor = resumeCursor(position, offset, this.clock);
    const events = cursor && this.log.after(cursor, position.nsp, new Set(position.rooms));
    return events && { events, offset: this.clock.offset };
  }

  /** Waits until this member is as far as another's offset, so that nothing up to there still arrives as new. */
  reach(offset: string, timeoutMs: number): Promise<Cursor | undefined> {
    return new Promise((resolve) => {
      const end = (cursor?: Cursor): void => {
        clearTimeout(timer);
        this.#waiters.delete(check);
        resolve(cursor);
      };
      const check = (): void => {
        const cursor = this.clock.parse(offset);
        if (!cursor || (this.hasHeardAll() && covers(this.clock.cursor, cursor))) end(cursor);
      };
      const timer = setTimeout(end, timeoutMs).unref();
      this.#waiters.add(check);
      check();
    });
  }

  close(): void {
    clearInterval(this.#trimmer);
    this.log.reset();
    this.sessions.trim(Infinity);
  }
}
