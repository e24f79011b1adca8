import { expect } from 'chai';
import fc from 'fast-check';
import { Op, Status } from '../../lib/zookeeper/protocol/codes.js';
import { JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { OPEN_ACL, writeConnectRequest } from '../../lib/zookeeper/protocol/records.js';
import { Replicas } from '../support/objects.js';
import { simulated } from '../support/sim.js';
import { REQUESTS } from '../support/zk-bodies.js';
import { clientEnv, create, exists, set, standalone } from '../support/zk-sim.js';
import { edits, frugally, runs, SEED, spoilt } from './support.js';

const BATCH = 250;

/** A new simulation for each batch, so that a long run stays within one's time limit. */
async function inBatches(inputs, cost, scenario) {
  const all = fc.sample(inputs, runs(cost));
  for (let at = 0; at < all.length; at += BATCH)
    await frugally(simulated((sim) => scenario(sim, all.slice(at, at + BATCH)), { runs: 1 }));
}

function written(write) {
  const writer = new JuteWriter(128);
  write(writer);
  return writer.take();
}

describe(`bad requests, with FUZZ_SEED=${SEED}`, () => {
  it('to a ZooKeeper server leave it serving', () => {
    const fields = {
      ...{ path: '/a', data: 'x', acl: OPEN_ACL, ttl: 1000, type: 1, mode: 1, watch: true, relativeZxid: 0n },
      ...{ scheme: 'digest', credential: 'ada:secret', token: '', joining: 'server.2=127.0.0.1:1:2;3' },
      ops: [create('/a/b'), set('/a', 'y'), { op: 'check', path: '/a' }],
    };
    const valid = Object.keys(REQUESTS).map((op) =>
      written((writer) =>
        REQUESTS[op](
          writer.int(1).int(Op[op]),
          op.startsWith('setWatches') ? { ...fields, data: ['/a'] } : fields,
        ),
      ),
    );
    const framed = (body) => written((writer) => writer.buffer(body));
    const greeting = written((writer) =>
      writeConnectRequest(writer, {
        lastZxidSeen: 0n,
        timeoutMs: 4000,
        sessionId: 0n,
        password: Buffer.alloc(16),
        readOnly: false,
      }),
    );
    const requests = fc.constantFrom(...valid);
    const conversations = fc.oneof(
      { weight: 6, arbitrary: spoilt(requests).map((request) => [framed(greeting), framed(request)]) },
      {
        weight: 1,
        arbitrary: fc
          .tuple(edits(), requests)
          .map(([edit, request]) => [framed(edit(greeting)), framed(request)]),
      },
      { weight: 1, arbitrary: spoilt(requests.map(framed)).map((stream) => [framed(greeting), stream]) },
    );
    return inBatches(conversations, 1, async (sim, batch) => {
      const server = await standalone(sim, { extendedTypesEnabled: true, reconfigEnabled: true });
      await (await server.connect()).ok(create('/a'));
      const { network } = await clientEnv(sim);
      for (const conversation of batch) {
        const socket = network.connect(server.address, { data() {}, drain() {}, closed() {} });
        for (const part of conversation) {
          socket.write([part]);
          await sim.sleep(20);
        }
        socket.close();
      }
      expect((await server.read(exists('/zookeeper'))).status).to.equal(Status.ok);
    });
  });

  it('to an object service are answered, and never as its own fault', () => {
    const valid = { clientId: 'ada', handle: 0, attempt: 0, version: 0, instance: 'one', params: ['text'] };
    const wild = fc.oneof(
      fc.jsonValue(),
      fc.constantFrom(-1, 1, 2 ** 52, 2 ** 52 - 1, '__proto__', '\ud800', 'x'.repeat(300)),
    );
    const bodies = fc.oneof(
      spoilt(
        fc.constant(JSON.stringify(valid)),
        fc.constantFrom(...'"{}[],:\\-0', '1e999', '\\ud800', '['.repeat(5000)),
      ).map(String),
      fc
        .tuple(fc.constantFrom(...Object.keys(valid), '__proto__'), wild)
        .map(([key, value]) => JSON.stringify({ ...valid, [key]: value })),
    );
    const step = fc.oneof(
      fc.constantFrom('', '%', '%ff', '%2F', '..', '__proto__', 'constructor', '$handle', '$retire'),
      fc.string(),
    );
    const paths = fc.oneof(
      fc.tuple(fc.nat(50), fc.constantFrom('length', 'fail', '$handle')).map((steps) => steps.join('/')),
      fc.tuple(step, fc.oneof(step, fc.constant('gamble'))).map((steps) => steps.join('/')),
      step,
    );
    return inBatches(fc.tuple(paths, bodies), 1, async (sim, batch) => {
      const [channel] = await sim.cluster('local', ['A']);
      const replicas = new Replicas(sim);
      const service = replicas.host(channel);
      for (const [path, body] of batch) {
        const reply = await service.respond(path, body);
        expect(reply.status, `${path} ${body}`).not.to.equal(500);
        expect(JSON.parse(reply.body).status).to.be.oneOf(['OK', 'FAILED', 'REFUSED', 'UNABLE']);
      }
      expect(
        await replicas.post(channel, 'last/write', { clientId: 'bob', handle: 0, params: ['x'] }),
      ).to.include({ status: 'OK' });
    });
  });
});
