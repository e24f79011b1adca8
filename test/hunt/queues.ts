import { limits } from '../../lib/core/limits.js';
import { Queue } from '../../lib/util/queue.js';

/** The callers of a run offer far less, so more than this is growth of a member's own making. */
const MOST_ITEMS = 2000;
/** Repairs come a window at a time, for each sender, so the frames that wait for one connection can be more. */
const MOST_FRAMES = 20_000;

/** In a member's queue, or in the simulated socket, where it waits out a partition. */
const isFrame = (item) => (Array.isArray(item) && Buffer.isBuffer(item[0])) || item?.arrive;

/** Send windows, backlogs and lines of calls are each a `Queue`. Returns a function that stops watching. */
export function watchQueues(windowBytes, fail) {
  const { push } = Queue.prototype;
  // Messages to a member that is cut off may fill their window, however small they are.
  const inWindow = () => Math.floor(windowBytes() / limits.itemOverheadBytes);
  Queue.prototype.push = function (item) {
    const most = isFrame(item) ? MOST_FRAMES : MOST_ITEMS + (item?.sender ? inWindow() : 0);
    if (this.length === most) fail(new Error(`A queue has grown past ${most} items.`));
    return push.call(this, item);
  };
  return () => (Queue.prototype.push = push);
}
