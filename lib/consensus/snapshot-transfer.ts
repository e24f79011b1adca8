import { Queue } from '../util/queue.js';
import type { ValueOf } from '../core/schema.js';
import type { SnapshotInfo, SnapshotReader, Snapshots, SnapshotWriter } from '../storage/types.js';
import { BatchReader, BatchWriter, isBatchOf } from '../wire/batch.js';
import { positionSchema } from '../storage/position.js';
import type { Scope } from './scope.js';

/** The payload is a batch of `chunks` chunks. A piece with none is the last. */
export const pieceSchema = {
  transfer: 'long',
  number: 'long',
  chunks: 'long',
  position: positionSchema,
  meta: 'bytes',
} as const;

export type Piece = ValueOf<typeof pieceSchema>;

/** A transfer that makes no progress for this long begins again. */
export const SNAPSHOT_STALL_MS = 30_000;

/** One is on its way while the other is written. More would only wait in memory. */
const PIECES_IN_FLIGHT = 2;

/** Streams the latest snapshot to one follower, as fast as that one's disk takes it. */
export class SnapshotSender {
  readonly #reader: SnapshotReader;
  #sent = 0;
  #stored = 0;
  #state: 'idle' | 'reading' | 'ended' = 'idle';

  constructor(
    private readonly scope: Scope,
    snapshots: Snapshots,
    readonly transfer: number,
    private readonly send: (piece: Piece, payload: Buffer) => void,
  ) {
    this.#reader = snapshots.read();
    this.#pump();
  }

  get index(): number {
    return this.#reader.info.position.index;
  }

  onStored(number: number): void {
    this.#stored = Math.max(this.#stored, number + 1);
    this.#pump();
  }

  end(): void {
    const wasIdle = this.#state === 'idle';
    this.#state = 'ended';
    if (wasIdle) this.#closeReader();
  }

  #closeReader(): void {
    this.scope.whenDone(this.#reader.close(), () => undefined);
  }

  #pump(): void {
    if (this.#state !== 'idle' || this.#sent - this.#stored >= PIECES_IN_FLIGHT) return;
    this.#state = 'reading';
    this.scope.whenDone(this.#reader.nextChunks(), (chunks) => {
      if (this.#state === 'ended') return this.#closeReader();
      this.#state = 'idle';
      const batch = new BatchWriter(chunks.reduce((bytes, chunk) => bytes + chunk.length + 8, 0));
      for (const chunk of chunks) batch.add(0, chunk);
      const { position, meta } = this.#reader.info;
      this.send(
        { transfer: this.transfer, number: this.#sent++, chunks: chunks.length, position, meta },
        batch.take(),
      );
      if (chunks.length === 0) this.end();
      else this.#pump();
    });
  }
}

export interface ReceiverEvents {
  stored(piece: Piece): void;
  /** The whole snapshot is durable. */
  complete(snapshot: SnapshotInfo): void;
}

/** Writes one transfer to disk. It is not used as state until it is whole. */
export class SnapshotReceiver {
  readonly #writer: SnapshotWriter;
  readonly #waiting = new Queue<{ piece: Piece; payload: Buffer }>();
  #expected = 0;
  #state: 'idle' | 'writing' | 'committing' | 'ended' = 'idle';

  constructor(
    private readonly scope: Scope,
    snapshots: Snapshots,
    private readonly first: Piece,
    private readonly events: ReceiverEvents,
  ) {
    this.#writer = snapshots.create(first.position, first.meta);
  }

  add(piece: Piece, payload: Buffer): void {
    if (piece.transfer !== this.first.transfer || piece.number !== this.#expected || this.#state === 'ended')
      return;
    if (!isBatchOf(payload, piece.chunks, 1)) return this.scope.drop('a malformed piece of a snapshot');
    this.#expected++;
    this.#waiting.push({ piece, payload });
    this.#pump();
  }

  /** A commit that has begun goes through, and is still reported: the log must follow what is on disk. */
  abandon(): void {
    if (this.#state === 'ended' || this.#state === 'committing') return;
    this.#state = 'ended';
    const ignore = (): void => undefined;
    this.scope.whenDone(this.#writer.abort(), ignore, ignore);
  }

  #pump(): void {
    const next = this.#state === 'idle' ? this.#waiting.shift() : undefined;
    if (!next) return;
    if (next.piece.chunks === 0) {
      this.#state = 'committing';
      // If this fails, we cannot know whether the snapshot will be there after a crash, so the member stops.
      return this.scope.whenDone(this.#writer.commit(), (snapshot) => this.events.complete(snapshot));
    }
    const batch = new BatchReader(next.payload);
    const chunks = Array.from({ length: next.piece.chunks }, () => batch.next() as Buffer);
    this.#state = 'writing';
    const written = (): void => {
      if (this.#state === 'ended') return;
      this.#state = 'idle';
      this.events.stored(next.piece);
      this.#pump();
    };
    this.scope.whenDone(this.#writer.write(chunks), written, (error) => {
      if (this.#state === 'ended') return;
      this.scope.log.error(
        { err: error },
        "Could not store the leader's snapshot. The leader will try again.",
      );
      this.abandon();
    });
  }
}
