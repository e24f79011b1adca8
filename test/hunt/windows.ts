/** Gives every disk the rules of Windows, and a scanner that briefly holds one kind of file while the faults last. */
export function useWindows(run) {
  const { sim, plan, fleet } = run;
  const diskOf = (name) => (plan.sharesDirectory ? sim.sharedDisk : sim.disk(name));
  for (const name of plan.names) diskOf(name).isWindows = true;
  run.keepCalling(undefined, async () => {
    const name = sim.random.pick(plan.names);
    // A fault may be writing damage to its files, and does not wait for a scanner.
    if (fleet.mayFail.has(name)) return;
    const files = sim.random.pick([/ballot/, /manifest/, /log-/, /snapshot-/, /quorate\.lock/]);
    run.endScan = diskOf(name).holdFiles(files);
    await sim.sleep(sim.random.fraction() * sim.random.pick([5, 50, 300]));
    run.endScan();
  });
}
