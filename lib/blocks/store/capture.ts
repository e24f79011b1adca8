import type { Capture } from '../../core/machine.js';

/*
 * A capture copies nothing when it is taken. It reads the live state through views, and a write first gives each
 * open view the value that it is about to change, unless the view has passed it.
 */

export interface View {
  /** From now on, writes save nothing for it. */
  close(): void;
}

/** The views of one capture that have not been read to their end. */
export type OpenViews = Set<View>;

/** `open` must take its views at once. What it returns is read later. */
export function captureWith(open: (views: OpenViews) => Iterable<Buffer>): Capture {
  const views: OpenViews = new Set();
  return {
    chunks: open(views),
    release() {
      for (const view of views) view.close();
    },
  };
}

export function* snapshotBy(machine: { capture(): Capture }): Iterable<Buffer> {
  const capture = machine.capture();
  try {
    yield* capture.chunks;
  } finally {
    capture.release();
  }
}
