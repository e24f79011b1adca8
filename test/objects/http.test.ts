import { expect } from 'chai';
import express from 'express';
import Fastify from 'fastify';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { Channel } from '../../lib/index.js';
import { ObjectClient, ObjectService } from '../../lib/objects/index.js';
import { rejection } from '../support/sim.js';

const accounts = {
  initial: () => ({ balance: 0 }),
  reads: { balance: (account) => account.balance },
  updates: {
    deposit: (account, amount) => (account.balance += amount),
    stamp: (account) => void (account.opened = new Date()),
  },
};

describe('an object service over HTTP', () => {
  let channel, server;

  beforeEach(async () => {
    channel = await Channel.open('local');
    await channel.connect();
  });
  afterEach(async () => {
    server.close().closeAllConnections();
    await channel.close();
  });

  async function serve(mount = (handler) => handler, options = {}) {
    const { handler } = new ObjectService(channel, 'accounts', { ...accounts, ...options });
    server = createServer(await mount(handler)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    return `http://127.0.0.1:${server.address().port}`;
  }

  const mounts = {
    'node:http': ['', undefined],
    Express: ['', (handler) => express().use(handler)],
    'Express with a body parser and a prefix': [
      '/api',
      (handler) => express().use(express.json()).use('/api', handler),
    ],
    'Express at its own name': ['', (handler) => express().use('/accounts', handler)],
    Fastify: ['/api', async (handler) => (await Fastify().post('/api/accounts/*', handler).ready()).routing],
  };
  for (const [name, [prefix, mount]] of Object.entries(mounts)) {
    it(`mounts in ${name}`, async () => {
      const client = new ObjectClient('accounts', (await serve(mount)) + prefix);
      const account = client.object('a/b ü%');
      expect(await Promise.all([account.deposit(5), account.deposit(6), account.balance()])).to.eql([
        5, 11, 11,
      ]);
      await client.retire();
    });
  }

  it('answers bad requests with a 4xx that names the cause', async () => {
    const origin = await serve();
    const fine = { clientId: 'ada', handle: 0, params: [1] };
    const body = (change) => JSON.stringify({ ...fine, ...change });
    const endless = Readable.from(Array(40).fill(Buffer.alloc(65_536, ' ')));
    for (const [path, init, status, cause] of [
      ['a/deposit', { method: 'GET' }, 405, /POST/],
      ['a/deposit', { body: '{"clientId":' }, 400, /not JSON/],
      ['a/deposit', { body: '[]' }, 400, /JSON object/],
      ['a/deposit', { body: Buffer.from([0x22, 0xff, 0x22]) }, 400, /UTF-8/],
      ['a/deposit', { body: body({ clientId: 7 }) }, 400, /clientId/],
      ['a/deposit', { body: body({ handle: undefined }) }, 400, /"handle"/],
      ['a/deposit', { body: body({ handle: '0' }) }, 400, /"handle"/],
      ['a/deposit', { body: body({ params: 1 }) }, 400, /array/],
      ['a/deposit', { body: body({ param: [] }) }, 400, /params/],
      ['a/deposit', { body: body({ handle: 1 }) }, 409, /is ahead/],
      ['a/balance', { body: body({ handle: 1 }) }, 409, /is ahead/],
      ['a/deposit', { body: body({ params: ['x'.repeat(2 ** 20)] }) }, 413, /1048576 bytes/],
      ['a/deposit', { body: endless, duplex: 'half' }, 413, /1048576 bytes/],
      ['a/deposit', { body: body(), headers: { origin: 'http://other.example' } }, 415, /Content-Type/],
      ['a/depost', { body: body() }, 404, /deposit/],
      ['a/constructor', { body: body() }, 404, /no method/],
      ['a/__proto__', { body: body() }, 404, /no method/],
      ['a/b/deposit', { body: body() }, 404, /%2F/],
      ['%ff/deposit', { body: body() }, 400, /percent/],
      ['a/stamp', { body: body() }, 422, /Date/],
    ]) {
      const response = await fetch(`${origin}/accounts/${path}`, { method: 'POST', ...init });
      const { error } = await response.json();
      expect(response.status, error.message).to.equal(status);
      expect(error.message).to.match(cause);
    }
    expect(await new ObjectClient('accounts', origin).object('a').balance()).to.equal(0);
  });

  it('lets authorize tie a clientId to its caller, also for stored replies and retirement', async () => {
    const authorize = async ({ request, clientId }) => request.headers.authorization === `Bearer ${clientId}`;
    const origin = await serve(undefined, { authorize });
    const as = (caller) =>
      new ObjectClient('accounts', origin, {
        clientId: 'ada',
        headers: { authorization: `Bearer ${caller}` },
      });
    expect(await as('ada').object('a').deposit(5)).to.equal(5);
    expect(await rejection(as('eve').object('a').deposit(5))).to.include({ code: 'FORBIDDEN' });
    expect(await rejection(as('eve').retire())).to.include({ code: 'FORBIDDEN' });
    const body = JSON.stringify({ clientId: 'ada', handle: 0, params: [5] });
    expect((await fetch(`${origin}/accounts/a/deposit`, { method: 'POST', body })).status).to.equal(403);
  });

  it('bears middleware that has answered before it', async () => {
    const impatient = (_request, response, next) => (next(), response.status(503).end());
    const origin = await serve((handler) => express().use(express.json(), impatient, handler));
    const init = { method: 'POST', headers: { 'content-type': 'application/json' } };
    const body = JSON.stringify({ clientId: 'ada', handle: 0, params: [5] });
    for (let copy = 0; copy < 3; copy++)
      expect((await fetch(`${origin}/accounts/a/deposit`, { ...init, body })).status).to.equal(503);
  });
});
