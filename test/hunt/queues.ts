import { Queue } from '../../lib/core/queue.js';

/** The callers of a run offer far less, so more than this is growth of a member's own making. */
const MOST_ITEMS = 2000;

/** Every window, backlog and line of calls is a `Queue`. Returns a function that stops watching. */
export function watchQueues(fail) {
  const { push } = Queue.prototype;
  Queue.prototype.push = function (item) {
    if (this.length === MOST_ITEMS) fail(new Error(`A queue has grown past ${MOST_ITEMS} items.`));
    return push.call(this, item);
  };
  return () => (Queue.prototype.push = push);
}
