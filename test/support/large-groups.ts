export const namesUpTo = (count) => Array.from({ length: count }, (_, place) => `m${place}`);

/** Counts the messages that match, by sender, for that long. Resolves to the most that one member sent in a second. */
export async function busiestRate(sim, matches, durationMs = 4000) {
  const counts = new Map();
  const stop = sim.intercept((packet) => {
    if (matches(packet)) counts.set(packet.from, (counts.get(packet.from) ?? 0) + 1);
  });
  await sim.sleep(durationMs);
  stop();
  return (1000 * Math.max(0, ...counts.values())) / durationMs;
}
