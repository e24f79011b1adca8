// A job that runs every two seconds at one of a service's workers, through deploys and crashes.
// Start it several times: node examples/scheduled-job.js
// Or under PM2: pm2 start examples/scheduled-job.js -i 3 --wait-ready --listen-timeout 15000 --kill-timeout 15000
// With data_dir=quorate-data in the environment, it also catches up after all workers have been killed.
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Schedule } from 'quorate';

// PM2 would only log a rejection, and keep a worker that has failed.
process.on('unhandledRejection', (error) => {
  console.error(error);
  process.exit(1);
});

const stop = new AbortController();
// PM2 sends the first, and most other supervisors the second.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());

const channel = await Channel.open();
await channel.connect('scheduled-job');
await channel.ready();

const running = new Schedule(channel, 'report', '*/2 * * * * *', { missed: 'all' }).run(
  async ({ dueAt, attempt, signal }) => {
    console.log(`${process.pid} starts ${dueAt.toISOString()}, attempt ${attempt}`);
    await sleep(500, undefined, { signal });
    console.log(`${process.pid} ends ${dueAt.toISOString()}`);
  },
  { signal: stop.signal },
);
// With `pm2 reload`, an old worker stops only after this.
process.send?.('ready');

await running;
await channel.close();
// A worker's link to its launcher would keep it running.
process.exit();
