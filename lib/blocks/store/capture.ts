import type { Capture } from '../../core/machine.js';

/*
 * A capture copies nothing when it is taken. It reads the live state through cursors, and a write first gives each
 * open cursor the value that it is about to change, unless the cursor has already read it.
 */

/** Reads a map or store as it was when the cursor was opened. */
export interface Cursor {
  /** From now on, writes save nothing for it. */
  close(): void;
}

/** The cursors of one capture that have not been read to their end. */
export type OpenCursors = Set<Cursor>;

/** `open` must open its cursors at once. What it returns is read later. */
export function captureWith(open: (cursors: OpenCursors) => Iterable<Buffer>): Capture {
  const cursors: OpenCursors = new Set();
  return {
    chunks: open(cursors),
    release() {
      for (const cursor of cursors) cursor.close();
    },
  };
}

/** A machine's `snapshot`, made from its `capture`. */
export function* snapshotBy(machine: { capture(): Capture }): Iterable<Buffer> {
  const capture = machine.capture();
  try {
    yield* capture.chunks;
  } finally {
    capture.release();
  }
}
