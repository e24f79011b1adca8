// A block of your own, with a timer, the end of a session and the lease: node examples/block.js
import { once } from 'node:events';
import { defineBlock } from 'quorate';
import { withThreeMembers } from './support/three-members.js';

/** A seat is reserved until its time is up, or until the member that reserved it is gone. */
class Reservations {
  #all = [];

  apply({ seat, ttl }, { session, expiryTime }) {
    if (this.#all.some((one) => one.seat === seat)) throw new Error(`${seat} is taken`);
    this.#all.push({ seat, session, expiresAt: ttl ? expiryTime + ttl : null });
  }

  dueAt() {
    return this.#all.reduce((first, { expiresAt }) => Math.min(first, expiresAt ?? Infinity), Infinity);
  }

  advance({ expiryTime, emit }) {
    this.#free(({ expiresAt }) => expiresAt !== null && expiresAt <= expiryTime, emit);
  }

  sessionEnded({ session, emit }) {
    this.#free((one) => one.session === session, emit);
  }

  snapshot() {
    return this.#all;
  }

  restore(all) {
    this.#all = all;
  }

  #free(hasEnded, emit) {
    for (const { seat } of this.#all.filter(hasEnded)) emit(seat);
    this.#all = this.#all.filter((one) => !hasEnded(one));
  }
}

const reservations = defineBlock({ name: 'reservations', machine: () => new Reservations() });

await withThreeMembers('theatre', { blocks: [reservations] }, async (a, b) => {
  const [atA, atB] = [a.block(reservations), b.block(reservations)];
  const [[expired]] = await Promise.all([once(atB, 'event'), atA.submit({ seat: '12A', ttl: 200 })]);
  console.log(`${expired} is free, since its time is up`);

  const freed = once(atB, 'event');
  const work = atA.session.withLease(async ({ signal }) => {
    await atA.submit({ seat: '14C' }, { signal });
    void a.close();
    // The signal aborts before the cluster ends the session, so nobody else can have the seat until then.
    if (!signal.aborted) await once(signal, 'abort');
  });
  await work.catch((error) => console.log(`A stops using 14C: ${error.code}`));
  console.log(`${(await freed)[0]} is free, since A has left`);
});
