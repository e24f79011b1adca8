import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, constants, cpus, release, totalmem, type } from 'node:os';
import { resolve } from 'node:path';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

const nameOf = ({ system, group }) => (group ? `${system} (${group})` : system);

const describeMachine = () =>
  `${availableParallelism()} cores of ${cpus()[0]?.model.trim() ?? 'an unknown processor'}, ` +
  `${Math.round(totalmem() / 2 ** 30)} GiB, ${type()} ${release()}`;

async function inFreshDirectory(parent, use) {
  mkdirSync(parent, { recursive: true });
  const directory = mkdtempSync(resolve(parent, 'bench-'));
  const remove = () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  function interrupt(signal) {
    // Added last, so that it runs after the listeners that kill the launch's processes.
    process.on('exit', remove);
    process.exit(128 + constants.signals[signal]);
  }
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    return await use(directory);
  } finally {
    remove();
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}

/** Keeps the wanted figures that are there, and throws if one is not. */
function record({ series }, { trial, wants }, figures) {
  const { system, group, peer = false } = trial;
  const wanted = trial.figures.filter(wants);
  const absent = wanted.filter((key) => !Number.isFinite(figures[key]));
  for (const key of wanted.filter((key) => !absent.includes(key))) {
    const earlier = series.find((one) => one.system === system && one.group === group && one.key === key);
    if (earlier) earlier.values.push(figures[key]);
    else series.push({ system, group, peer, key, values: [figures[key]] });
    console.error(`  ${key}: ${Number(figures[key].toPrecision(3))}`);
  }
  if (absent.length > 0) throw new Error(`No figure for ${absent.join(', ')}.`);
}

/** Launches the planned trials, and resolves to the raw results. `save` gets them after every launch. */
export async function measure(planned, { launches, parentDirectory, timing, execArgv, save }) {
  const results = {
    machine: describeMachine(),
    versions: { Node: process.versions.node },
    timing,
    series: [],
    skipped: [],
    failures: [],
  };

  const runnable = planned.filter(({ trial }) => {
    const reason = trial.missing?.();
    if (reason) results.skipped.push(`${nameOf(trial)}: ${reason}`);
    else if (trial.version) results.versions[trial.system] = trial.version();
    return !reason;
  });
  for (const note of results.skipped) console.error(`Skipping ${note}`);

  // Round by round, so that a slow minute of the machine does not fall on one row alone.
  for (let round = 1; round <= launches; round++) {
    for (const [place, entry] of runnable.entries()) {
      const { trial, wants } = entry;
      console.error(
        `Round ${round} of ${launches}, trial ${place + 1} of ${runnable.length}: ${nameOf(trial)}`,
      );
      try {
        const launch = (directory) => trial.launch({ ...timing, directory, execArgv, wants });
        record(results, entry, await inFreshDirectory(parentDirectory, launch));
      } catch (error) {
        console.error(`  Failed: ${error.message}`);
        results.failures.push(`${nameOf(trial)}, round ${round}: ${error.message.split('\n')[0]}`);
      }
      save(results);
    }
  }
  return results;
}
