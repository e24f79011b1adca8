import { runSeed } from './run.js';

process.on('disconnect', () => process.exit());
process.on('message', async (seed) => process.send((await runSeed(seed)).outcome));
