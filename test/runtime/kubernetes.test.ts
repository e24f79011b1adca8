import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { realKubernetes } from '../../lib/runtime/kubernetes.js';
import { makeCertificates } from '../support/certificates.js';
import { rejection } from '../support/sim.js';

describe('a real request to an API server', () => {
  let folder, certificates, server;

  before(async () => {
    folder = mkdtempSync(join(tmpdir(), 'quorate-test-'));
    certificates = makeCertificates(folder);
    const { key, cert } = certificates.server;
    await once((server = createServer({ key, cert }).listen(0, '127.0.0.1')), 'listening');
  });
  after(() => {
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  });

  function get(handler, more = {}, signal = new AbortController().signal) {
    server.removeAllListeners('request').on('request', handler);
    const address = { host: '127.0.0.1', port: server.address().port };
    const request = { server: address, path: '/pods', token: 't', ca: certificates.ca.cert, maxBytes: 1000 };
    return realKubernetes.get({ ...request, ...more }, signal);
  }

  it('sends the token, and gives a redirect back unfollowed', async () => {
    const response = await get((request, reply) =>
      reply.writeHead(307, { location: '/other', 'retry-after': '3' }).end(request.headers.authorization),
    );
    expect(response).to.eql({ status: 307, body: 'Bearer t', retryAfter: '3' });
  });

  it('sends nothing to a server that another authority has signed', async () => {
    const error = await rejection(get((_, reply) => reply.end(), { ca: certificates.client.cert }));
    expect(error.code).to.equal('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
  });

  it('rejects a body that is cut short', async () => {
    const error = await rejection(get((_, reply) => reply.write('{"items":[]}', () => reply.socket.end())));
    expect(error.code).to.equal('ECONNRESET');
  });

  it('hangs up on a body that is too large', async () => {
    let closed;
    const error = await rejection(
      get((_, reply) => {
        closed = once(reply, 'close');
        reply.write('x'.repeat(1001));
      }),
    );
    expect(error.message).to.include('larger than 1000 bytes');
    await closed;
  });

  for (const [when, begin] of Object.entries({
    'before the response': (_reply, abort) => abort(),
    'within the body': (reply, abort) => reply.write('{', () => setImmediate(setImmediate, abort)),
  })) {
    it(`hangs up when it is aborted ${when}`, async () => {
      const controller = new AbortController();
      let closed;
      const handler = (_, reply) => {
        closed = once(reply, 'close');
        begin(reply, () => controller.abort());
      };
      expect(await rejection(get(handler, {}, controller.signal))).to.be.an('error');
      await closed;
    });
  }
});
