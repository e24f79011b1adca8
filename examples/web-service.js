// A web service with one cron leader, a cache and shared flags.
// As one process: node examples/web-service.js     As four: node examples/web-service-workers.js
// Under PM2: pm2 start examples/web-service.js -i 4 --wait-ready --listen-timeout 15000 --kill-timeout 15000
//
//   curl localhost:8080/status
//   curl localhost:8080/pages/home     curl -X DELETE localhost:8080/pages/home
//   curl localhost:8080/flags/beta     curl -X PUT localhost:8080/flags/beta -d true
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Channel, Election, ReplicatedMap } from 'quorate';

// PM2 would only log a rejection, and keep a worker that has failed.
process.on('unhandledRejection', (error) => {
  console.error(error);
  process.exit(1);
});

const stack = process.env.STACK ?? 'elastic';
// If most workers die at once, the rest start again with no flags rather than wait for an operator.
const channel = await Channel.open(stack, { properties: { on_quorum_loss: 'reset' } });
const flags = new ReplicatedMap(channel, 'flags');
const cron = new Election(channel, 'cron');

// Each process has its own cache. Only the news that a page is stale travels.
const cache = new Map();
const stalePages = channel.topic('stale-pages');
stalePages.subscribe((name) => cache.delete(name));
// A process that was cut off may have missed some of that news.
channel.on('gap', () => cache.clear());

await channel.connect('web-service');
await channel.ready();

// `lead` rejects if this member stops itself. That ends the process, so that a fresh one can be started.
const campaign = cron.lead(async ({ token, signal }) => {
  console.log(`${channel.name} leads the cron in process ${process.pid}`);
  while (!signal.aborted) {
    console.log(`${channel.name} runs the cleanup with token ${token}`);
    await sleep(1000, undefined, { signal });
  }
});

const CACHE_SIZE = 1000;

const routes = {
  'GET status': async () => ({ members: channel.view.members.length, cron: await cron.leader() }),
  'GET pages'(name) {
    const cached = cache.has(name);
    if (!cached) cache.set(name, `${name}, rendered at ${new Date().toISOString()}`);
    if (cache.size > CACHE_SIZE) cache.delete(cache.keys().next().value);
    return { page: cache.get(name), cached };
  },
  'DELETE pages': (name) => stalePages.publish(name),
  'GET flags': (name) => ({ value: flags.peek(name) ?? false }),
  'PUT flags': async (name, request) => flags.set(name, await json(request)),
};

const server = createServer(async (request, response) => {
  const reply = (status, body) =>
    response
      .writeHead(status, { 'content-type': 'application/json' })
      .end(`${JSON.stringify({ servedBy: channel.name, ...body })}\n`);
  const [, kind, name = ''] = request.url.split('/');
  const route = routes[`${request.method} ${kind}`];
  if (!route) return reply(404, { error: 'No such route.' });
  try {
    reply(200, await route(name, request));
  } catch (error) {
    reply(error instanceof SyntaxError || error.code === 'BAD_ARGUMENT' ? 400 : 503, {
      error: error.message,
    });
  }
});
await once(server.listen(process.env.PORT ?? 8080, '127.0.0.1'), 'listening');

// A close stops the cron in good order, and hands it on. PM2 sends SIGINT, and most other supervisors SIGTERM.
const stop = () => server.listening && server.close(() => channel.close());
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, stop);
// With `pm2 reload`, an old worker stops only after this.
process.send?.('ready');
console.log(`${channel.name} serves http://127.0.0.1:${server.address().port}`);

await campaign;
await channel.close();
// A worker's link to its launcher would keep it running.
process.exit();
