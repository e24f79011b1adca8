import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { KEYS, largeState, VALUE_BYTES } from './scenario.js';

const { values: flags } = parseArgs({
  options: {
    stack: { type: 'string', default: 'raft' },
    dir: { type: 'string', default: 'quorate-data' },
    node: { type: 'string', multiple: true, default: [] },
  },
});

mkdirSync(flags.dir, { recursive: true });
const directory = mkdtempSync(join(flags.dir, 'bench-'));
try {
  console.log(`Three processes, and a map of ${KEYS.toLocaleString('en')} keys with ${VALUE_BYTES} B each.`);
  const { steps } = await largeState(flags.stack, directory, { execArgv: flags.node });
  console.table(
    steps.map(({ name, seconds, longestPauseMs, elections, diskBytes }) => ({
      step: name,
      seconds: Number(seconds.toFixed(1)),
      'longest pause, ms': Math.round(longestPauseMs),
      elections,
      'disk, MB': Math.round(diskBytes / 1e6),
    })),
  );
} finally {
  rmSync(directory, { recursive: true });
}
