// The one-line changes of a TypeScript user. It is compiled, and never run.
import fastifyRateLimit from '@fastify/rate-limit';
import fastifySession from '@fastify/session';
import { createCache } from 'cache-manager';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import Fastify from 'fastify';
import { Keyv } from 'keyv';
import { Keyv as Keyv6 } from 'keyv6';
import type { Channel, Client } from 'quorate';
import { SessionStore } from 'quorate/express-session';
import { KeyvStore } from 'quorate/keyv';
import { fastifyStore, RateLimitStore } from 'quorate/rate-limit';

declare module 'express-session' {
  interface SessionData {
    user: string;
  }
}

declare const channel: Channel | Client;

createCache({ stores: [new Keyv({ store: new KeyvStore(channel) }), new Keyv(new KeyvStore(channel))] });
new Keyv6({ store: new KeyvStore(channel, { maxBytes: '40%', localReads: true }) });
new Keyv6(new KeyvStore(channel, { maxBytes: 64e6 }));
// @ts-expect-error A size is a number or a percentage.
new KeyvStore(channel, { maxBytes: '64MB' });

express().use(session({ store: new SessionStore(channel), secret: 'secret' }));
express().use(rateLimit({ store: new RateLimitStore(channel, { prefix: 'login' }) }));

Fastify().register(fastifySession, { store: new SessionStore(channel, { ttl: 60_000 }), secret: 'secret' });
Fastify().register(fastifyRateLimit, { store: fastifyStore(channel) });
