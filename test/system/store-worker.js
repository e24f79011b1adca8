// A worker with an Express and a Fastify application, which have the same routes. It prints their ports, and never closes.
import { once } from 'node:events';
import fastifyCookie from '@fastify/cookie';
import fastifyRateLimit from '@fastify/rate-limit';
import fastifySession from '@fastify/session';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import Fastify from 'fastify';
import { Keyv } from 'keyv';
import { Channel } from 'quorate';
import { SessionStore } from 'quorate/express-session';
import { KeyvStore } from 'quorate/keyv';
import { fastifyStore, RateLimitStore } from 'quorate/rate-limit';

const HOUR_MS = 3_600_000;
const secret = 'a secret of at least thirty-two characters';
const keyGenerator = ({ query }) => query.client;

const channel = await Channel.open('elastic', { properties: JSON.parse(process.argv[2]) });
await channel.connect('stores');
await channel.ready();
const cache = new Keyv({ store: new KeyvStore(channel), throwOnErrors: true });

/** Each takes a request, and gives the text of the response. */
const routes = {
  '/login': async (request) => (request.session.user = request.query.user),
  '/user': async (request) => request.session.user ?? 'nobody',
  '/logout': (request) => new Promise((resolve) => request.session.destroy((error) => resolve(`${error}`))),
  '/set': async ({ query }) => `${await cache.set('page', query.text, HOUR_MS)}`,
  '/get': () => cache.get('page'),
  '/status': async () => JSON.stringify(channel.status()),
};

const app = express();
const limiter = rateLimit({
  store: new RateLimitStore(channel),
  windowMs: HOUR_MS,
  limit: 100,
  keyGenerator,
});
app.get('/limited', limiter, (_request, response) => response.send('passed'));
app.use(session({ store: new SessionStore(channel), secret, resave: false, saveUninitialized: false }));
for (const [path, answer] of Object.entries(routes))
  app.get(path, async (request, response) => response.send(await answer(request)));
const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');

const fastify = Fastify();
await fastify.register(fastifyRateLimit, { store: fastifyStore(channel), global: false, keyGenerator });
fastify.register(fastifyCookie);
fastify.register(fastifySession, {
  store: new SessionStore(channel),
  secret,
  saveUninitialized: false,
  cookie: { secure: false },
});
fastify.get('/limited', { config: { rateLimit: { max: 100, timeWindow: HOUR_MS } } }, async () => 'passed');
for (const [path, answer] of Object.entries(routes)) fastify.get(path, answer);
await fastify.listen({ port: 0, host: '127.0.0.1' });

console.log(`ready ${server.address().port} ${fastify.server.address().port}`);
