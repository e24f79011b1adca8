/** Network faults and stalls at random, for `durationMs`. `extras` are further things that may befall a member. */
export async function chaos(sim, names, durationMs, extras) {
  const { random, network } = sim;
  const someone = () => random.pick(names);
  const faults = [
    () => sim.heal(),
    () => sim.heal(),
    () => sim.isolate(someone()),
    () => sim.cut(someone(), someone()),
    () => sim.partition([someone()], [someone()]),
    () => {
      const side = names.filter(() => random.chance(0.5));
      sim.partition(
        side,
        names.filter((name) => !side.includes(name)),
      );
    },
    () => sim.stall(someone(), random.pick([50, 700, 2000, 8000])),
    () => sim.stepWallClock(someone(), random.pick([-3_600_000, 3_600_000])),
    () =>
      Object.assign(network, {
        loss: random.pick([0, 0.01, 0.1, 0.3]),
        duplication: random.pick([0, 0.1]),
        reordering: random.pick([0, 0.1]),
        delayMs: random.pick([
          [0.1, 0.5],
          [1, 10],
          [0.1, 40],
        ]),
      }),
    ...extras.map((extra) => () => extra(someone())),
  ];
  for (const end = sim.now + durationMs; sim.now < end;) {
    random.pick(faults)();
    // Short pauses land one fault in the middle of the recovery from another.
    await sim.sleep(random.fraction() * random.pick([5, 200, 200, 1000, 7000]));
  }
  sim.heal();
  Object.assign(network, { loss: 0, duplication: 0, reordering: 0, delayMs: [0.1, 0.5] });
}
