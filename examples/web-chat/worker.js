// One worker of the chat. main.js starts three of them on one port.
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Queue, setDefaultBackendFactory, Worker } from 'bullmq';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import { Channel, Counter, ReplicatedMap } from 'quorate';
import { createBackendFactory, jobs } from 'quorate/bullmq';
import { SessionStore } from 'quorate/express-session';
import { RateLimitStore } from 'quorate/rate-limit';
import { createAdapter } from 'quorate/socket.io';
import { Server } from 'socket.io';
import { Accounts } from './accounts.js';

const DAY_MS = 86_400_000;

const properties = { data_dir: process.env.DATA_DIR ?? 'quorate-data/web-chat' };
const channel = await Channel.open('elastic', { blocks: [jobs], properties });
await channel.connect('web-chat');

// The first worker that ever starts chooses the secret for all.
const settings = new ReplicatedMap(channel, 'settings');
await settings.compareAndSet('secret', undefined, randomUUID());
const sessions = session({
  store: new SessionStore(channel),
  secret: await settings.get('secret'),
  cookie: { sameSite: 'strict', maxAge: DAY_MS },
  resave: false,
  saveUninitialized: false,
});

const limit = (prefix, options) =>
  rateLimit({ windowMs: 60_000, store: new RateLimitStore(channel, { prefix }), ...options });

const app = express().use(express.json(), sessions);
const server = app.listen(Number(process.env.PORT ?? 8080), '127.0.0.1', () =>
  console.log(`Process ${process.pid} serves http://127.0.0.1:${server.address().port}`),
);

// A WebSocket stays at one worker, so no sticky routing is needed.
const io = new Server(server, { transports: ['websocket'], adapter: createAdapter(channel) });
io.engine.use(sessions);
io.use(({ request }, next) => next(request.session.user ? undefined : new Error('Log in first')));

// A broadcast reaches only those who are connected. The others get the history when they are back.
const history = new ReplicatedMap(channel, 'history', { maxBytes: 1e6 });
io.on('connection', (socket) =>
  history.entries().then(
    (entries) =>
      socket.emit(
        'welcome',
        process.pid,
        entries.map(([, message]) => message),
      ),
    () => socket.conn.close(),
  ),
);

/** Calls with the same key make one message. */
async function post(from, text, idempotencyKey = randomUUID()) {
  const message = { id: await new Counter(channel, 'messages').add(1, { idempotencyKey }), from, text };
  await history.set(String(message.id), message);
  io.emit('message', message);
}

setDefaultBackendFactory(createBackendFactory(channel));
const defaultJobOptions = { attempts: 5, backoff: 1000, removeOnComplete: true, removeOnFail: 100 };
const reminders = new Queue('reminders', { connection: {}, defaultJobOptions });
// A job starts again if its worker dies, so it posts under a key.
const remind = ({ id, data }) => post('reminder', `${data.user}: ${data.text}`, `reminder ${id}`);
new Worker('reminders', remind, { connection: {}, lockDuration: 5000, stalledInterval: 5000 });

const accounts = new Accounts(channel);

app.get('/', (request, response) => response.sendFile(fileURLToPath(new URL('page.html', import.meta.url))));

app.post('/login', limit('logins', { limit: 10 }), async (request, response, next) => {
  const { name, password } = request.body ?? {};
  if (!(await accounts.admit(name, password))) return response.status(401).send('Wrong name or password.');
  request.session.regenerate((error) => {
    if (error) return next(error);
    request.session.user = name;
    request.session.save((error) => (error ? next(error) : response.end()));
  });
});

const loggedIn = (request, response, next) =>
  request.session.user ? next() : response.status(401).send('Log in first.');
const byUser = { limit: 10, keyGenerator: ({ session }) => session.user, message: 'Slow down.' };

app.post('/messages', loggedIn, limit('messages', byUser), async ({ body, session: { user } }, response) => {
  const text = String(body?.text).slice(0, 500);
  const [, seconds, note] = /^\/remind (\d{1,6}) (.+)/.exec(text) ?? [];
  if (note) await reminders.add('remind', { user, text: note }, { delay: seconds * 1000 });
  else await post(user, text);
  response.end();
});
