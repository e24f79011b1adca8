import { runSeed } from './run.js';

process.on('disconnect', () => process.exit());
process.on('message', async ({ seed, options }) => process.send((await runSeed(seed, options)).outcome));
