/**
 * Gives a function that resolves once a Redis replica has all that the connection wrote before the call. `send` runs
 * `WAIT 1 0` on that connection. WAIT blocks its connection, so callers share one, which is Redis's best case.
 */
export function replicaWait(send) {
  let running = Promise.resolve();
  let next;
  return () =>
    (next ??= running.then(() => {
      next = undefined;
      return (running = send());
    }));
}
