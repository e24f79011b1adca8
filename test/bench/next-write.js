import { setTimeout as sleep } from 'node:timers/promises';

/** A loop with no pause would take a core from the members that it waits for. */
const RETRY_MS = 5;
/** A write that was passed to a frozen leader may hang for long after there is a new one. */
const OVERTAKE_MS = 20;
const GIVE_UP_MS = 30_000;

/**
 * Resolves once any of the members acknowledges a write. A client at each tries again as soon as a write fails.
 * It also starts another beside one that is slow, and the slow one still counts, so no timeout is measured.
 */
export async function nextWrite(members) {
  const deadline = performance.now() + GIVE_UP_MS;
  let isAcknowledged = false;
  let lastError;
  let acknowledge;
  const acknowledged = new Promise((resolve) => (acknowledge = resolve)).then(() => (isAcknowledged = true));

  function pause(error) {
    lastError = error;
    return sleep(RETRY_MS);
  }

  async function keepTrying(member) {
    while (!isAcknowledged && performance.now() < deadline)
      await Promise.race([member.call('write').then(acknowledge, pause), sleep(OVERTAKE_MS)]);
  }

  await Promise.race([acknowledged, ...members.map(keepTrying)]);
  if (!isAcknowledged) throw new Error(`No write in ${GIVE_UP_MS / 1000} s. ${lastError?.message ?? ''}`);
}

export const allServing = (members) => Promise.all(members.map((member) => nextWrite([member])));
