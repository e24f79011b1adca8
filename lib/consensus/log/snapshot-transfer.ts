import { Queue } from '../../util/queue.js';
import type { ValueOf } from '../../core/schema.js';
import type { SnapshotInfo, SnapshotReader, Snapshots, SnapshotWriter } from '../../storage/types.js';
import { BatchReader, BatchWriter, isBatchOf } from '../../wire/batch.js';
import { positionSchema } from '../../storage/position.js';
import type { NodeEnv } from '../io/node-env.js';
import type { ReplicatedLog } from './replicated-log.js';

/* Both ends of a snapshot transfer, for RAFT, ZAB and the repair of a damaged member. */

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

/** One piece is on its way while the other is written. More would only wait in memory. */
const PIECES_IN_FLIGHT = 2;

/** Streams the latest snapshot to one member, as fast as that member's disk stores the pieces. */
export class SnapshotSender {
  readonly #reader: SnapshotReader;
  #sent = 0;
  #stored = 0;
  #state: 'idle' | 'reading' | 'ended' = 'idle';

  constructor(
    private readonly env: NodeEnv,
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
    this.env.whenDone(this.#reader.close(), () => undefined);
  }

  #pump(): void {
    if (this.#state !== 'idle' || this.#sent - this.#stored >= PIECES_IN_FLIGHT) return;
    this.#state = 'reading';
    this.env.whenDone(this.#reader.nextChunks(), (chunks) => {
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
  /** A piece has been written. The sender must be told, or it stops sending. */
  stored(piece: Piece): void;
  /** The whole snapshot is durable. */
  complete(snapshot: SnapshotInfo): void;
}

/** Receives snapshots piece by piece. The first piece of a new transfer abandons the previous transfer. */
export class SnapshotReceiver {
  #incoming: IncomingSnapshot | undefined;

  constructor(
    private readonly env: NodeEnv,
    private readonly snapshots: Snapshots,
    private readonly events: ReceiverEvents,
  ) {}

  receive(piece: Piece, payload: Buffer): void {
    if (piece.number === 0) {
      this.abandon();
      this.#incoming = new IncomingSnapshot(this.env, this.snapshots, piece, this.events);
    }
    this.#incoming?.add(piece, payload);
  }

  abandon(): void {
    this.#incoming?.abandon();
  }
}

/** A follower's receiver. Once a snapshot is durable, the receiver installs it in the log and calls `installed`. */
export const snapshotInstaller = (
  env: NodeEnv,
  log: Pick<ReplicatedLog, 'snapshots' | 'install'>,
  events: Pick<ReceiverEvents, 'stored'> & { installed(index: number): void },
): SnapshotReceiver =>
  new SnapshotReceiver(env, log.snapshots, {
    stored: (piece) => events.stored(piece),
    complete(snapshot) {
      const { index } = snapshot.position;
      env.logger.info({ index }, "Installed the leader's snapshot");
      log.install(snapshot);
      events.installed(index);
    },
  });

/** Writes one transfer to disk. The snapshot is not used until every piece is stored. */
class IncomingSnapshot {
  readonly #writer: SnapshotWriter;
  readonly #waiting = new Queue<{ piece: Piece; payload: Buffer }>();
  #expected = 0;
  #state: 'idle' | 'writing' | 'committing' | 'ended' = 'idle';

  constructor(
    private readonly env: NodeEnv,
    snapshots: Snapshots,
    private readonly first: Piece,
    private readonly events: ReceiverEvents,
  ) {
    this.#writer = snapshots.create(first.position, first.meta);
  }

  add(piece: Piece, payload: Buffer): void {
    if (piece.transfer !== this.first.transfer || piece.number !== this.#expected || this.#state === 'ended')
      return;
    if (!isBatchOf(payload, piece.chunks, 1)) return this.env.drop('a malformed piece of a snapshot');
    this.#expected++;
    this.#waiting.push({ piece, payload });
    this.#pump();
  }

  /** A commit in progress still completes and is reported, because the log must agree with the snapshot on disk. */
  abandon(): void {
    if (this.#state === 'ended' || this.#state === 'committing') return;
    this.#state = 'ended';
    const ignore = (): void => undefined;
    this.env.whenDone(this.#writer.abort(), ignore, ignore);
  }

  #pump(): void {
    const next = this.#state === 'idle' ? this.#waiting.shift() : undefined;
    if (!next) return;
    if (next.piece.chunks === 0) {
      this.#state = 'committing';
      // If this fails, we cannot know whether the snapshot will be there after a crash, so the member stops.
      return this.env.whenDone(this.#writer.commit(), (snapshot) => this.events.complete(snapshot));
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
    this.env.whenDone(this.#writer.write(chunks), written, (error) => {
      if (this.#state === 'ended') return;
      this.env.logger.error(
        { err: error },
        "Could not store the leader's snapshot. The leader will try again.",
      );
      this.abandon();
    });
  }
}
