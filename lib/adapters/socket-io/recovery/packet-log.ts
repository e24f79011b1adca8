import type { Buffer } from 'node:buffer';
import type { Room } from 'socket.io-adapter';
import { bisect } from '../../../util/bisect.js';
import { compact, expand, type CompactBytes } from '../../../util/compact-bytes.js';
import { Queue } from '../../../util/queue.js';
import { decode } from '../protocol/codec.js';
import { includes, type Audience, type Broadcast } from '../protocol/messages.js';
import { covers, type Cursor, type VectorClock } from './vector-clock.js';

interface Entry extends Audience {
  readonly sender: string;
  readonly seq: number;
  readonly view: number;
  /** This member's offset once it had this broadcast. */
  readonly offset: string;
  readonly bytes: CompactBytes;
  readonly cost: number;
  readonly at: number;
}

const ENTRY_BYTES = 320;
const ROOM_BYTES = 96;

/** The recent broadcasts of all members and namespaces, in the order in which this member got them. */
export class PacketLog {
  readonly #entries = new Queue<Entry>();
  #bytes = 0;
  /** The log has every broadcast that this member got after this offset. */
  #floor = '';
  #retentionMs = 0;
  #maxBytes = 0;

  constructor(private readonly clock: VectorClock) {}

  /** Until the first call, the log keeps nothing. */
  retain(retentionMs: number, maxBytes: number): void {
    if (this.#maxBytes === 0) this.reset();
    this.#retentionMs = Math.max(this.#retentionMs, retentionMs);
    this.#maxBytes = Math.max(this.#maxBytes, maxBytes);
  }

  /** Call it when the clock has passed broadcasts that the log did not get. */
  reset(): void {
    this.#entries.takeAll();
    this.#bytes = 0;
    this.#floor = this.clock.offset;
  }

  append(sender: string, seq: number, { nsp, rooms, except }: Audience, encoded: Buffer): void {
    if (this.#maxBytes === 0) return;
    const { offset, view } = this.clock;
    const roomCount = (rooms?.length ?? 0) + (except?.length ?? 0);
    const cost = ENTRY_BYTES + ROOM_BYTES * roomCount + offset.length + encoded.length;
    const [bytes, at] = [compact(encoded), performance.now()];
    this.#entries.push({ nsp, rooms, except, sender, seq, view, offset, bytes, cost, at });
    this.#bytes += cost;
    this.trim(at);
  }

  trim(now: number): void {
    for (let first; (first = this.#entries.at(0)); this.#entries.shift()) {
      if (this.#bytes <= this.#maxBytes && now - first.at <= this.#retentionMs) return;
      this.#bytes -= first.cost;
      this.#floor = first.offset;
    }
  }

  /** The events after `cursor` for a socket in `rooms`. Undefined if the log may lack one. */
  after(cursor: Cursor, nsp: string, rooms: ReadonlySet<Room>): unknown[][] | undefined {
    if (this.#maxBytes === 0 || cursor.seqs.size === 0 || !this.#isWithin(this.#floor, cursor))
      return undefined;
    const events = [];
    for (let place = this.#firstBeyond(cursor), entry; (entry = this.#entries.at(place)); place++) {
      const seen = cursor.seqs.get(entry.sender) ?? (entry.view < cursor.view ? Infinity : 0);
      if (entry.seq > seen && entry.nsp === nsp && includes(entry, rooms))
        events.push((decode(expand(entry.bytes)) as Broadcast).data);
    }
    return events;
  }

  #isWithin(offset: string, cursor: Cursor): boolean {
    const position = this.clock.parse(offset);
    return position !== undefined && covers(cursor, position);
  }

  /** A binary search, because all the clients of a server that stops come back at once. */
  #firstBeyond(cursor: Cursor): number {
    const entries = this.#entries;
    return bisect(entries.length, (place) => this.#isWithin((entries.at(place) as Entry).offset, cursor));
  }
}
