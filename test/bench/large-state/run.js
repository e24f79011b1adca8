import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { KEYS, largeState, VALUE_BYTES } from './scenario.js';
import { snapshotWait, STORES } from './snapshot-wait.js';

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: 'steps,map,tree' },
    megabytes: { type: 'string', default: '1000' },
    'value-bytes': { type: 'string', default: '1000' },
    stack: { type: 'string', default: 'raft' },
    dir: { type: 'string', default: 'quorate-data' },
    node: { type: 'string', multiple: true, default: [] },
  },
});

const valueBytes = Number(flags['value-bytes']);
const entries = Math.round((flags.megabytes * 1e6) / valueBytes);

async function reportSteps(directory) {
  console.log(`Three processes, and a map of ${KEYS.toLocaleString('en')} keys with ${VALUE_BYTES} B each.`);
  const { steps } = await largeState(flags.stack, directory, { execArgv: flags.node });
  console.table(
    steps.map(({ name, seconds, longestPauseMs, elections, peakDiskBytes }) => ({
      step: name,
      seconds: Number(seconds.toFixed(1)),
      'longest pause, ms': Math.round(longestPauseMs),
      elections,
      'peak disk, MB': Math.round(peakDiskBytes / 1e6),
    })),
  );
}

const reportWait = (name) => async (directory) => {
  console.log(
    `Three processes snapshot a ${name} of ${entries.toLocaleString('en')} entries with ${valueBytes} B each.`,
  );
  const settings = { stack: flags.stack, execArgv: flags.node, entries, valueBytes };
  const figures = await snapshotWait(STORES[name], directory, settings);
  console.table({
    'snapshots, seconds': Number(figures.seconds.toFixed(1)),
    'writes meanwhile': figures.writes,
    'longest wait of a write meanwhile, ms': Math.round(figures.longestMs),
    'longest wait with no snapshot, ms': Math.round(figures.longestQuietMs),
    elections: figures.elections,
    'retained memory per entry, B': Math.round(figures.retainedPerEntry),
    'resident memory per entry, B': Math.round(figures.residentPerEntry),
  });
};

const PARTS = { steps: reportSteps, map: reportWait('map'), tree: reportWait('tree') };
const parts = flags.only.split(',');
if (!parts.every((part) => Object.hasOwn(PARTS, part)))
  throw new Error(`--only takes some of ${Object.keys(PARTS).join(',')}.`);
if (!(entries > 0 && Number.isInteger(valueBytes) && valueBytes > 0))
  throw new Error('--megabytes and --value-bytes take numbers above 0.');

mkdirSync(flags.dir, { recursive: true });
for (const part of parts) {
  const directory = mkdtempSync(join(flags.dir, 'bench-'));
  try {
    await PARTS[part](directory);
  } finally {
    rmSync(directory, { recursive: true });
  }
}
