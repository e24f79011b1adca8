import { expect } from 'chai';
import { counters } from '../../lib/blocks/counter/counter-machine.js';
import { mapQuery } from '../../lib/blocks/map/codecs.js';
import { ReplicatedMap } from '../../lib/index.js';
import { FRAME_PREFIX_BYTES } from '../../lib/wire/frame.js';
import {
  encodeProposal,
  encodeRead,
  MAX_RESULT_BYTES,
  Tag,
} from '../../protocols/replica/common/client-messages.js';
import { CLIENT_SILENCE_MS } from '../../protocols/replica/gateway/client-connection.js';
import { CLIENT_BYTES } from '../../protocols/replica/gateway/gateway.js';
import { MemberLink } from '../../protocols/replica/remote/member-link.js';
import { proposalOf } from '../../protocols/replica/state/entries.js';
import { clientNonce } from '../../protocols/replica/state/sessions.js';
import { clientOf } from '../support/clients.js';
import { counterAt, quietCluster } from '../support/consensus.js';
import { logged, memberOf, rejection, simulated } from '../support/sim.js';
import { clientEnv } from '../support/zk-sim.js';

const once = (scenario) => simulated(scenario, { runs: 1 });

/** A client that has attached, and from then on does only what the test makes it do. */
async function rawClient(sim, env, channel, id = 'raw') {
  const raw = { heard: [], outcomes: 0, failure: undefined };
  const network = { connect: (...given) => (raw.socket = env.network.connect(...given)) };
  raw.link = new MemberLink({ network, clock: env.clock }, memberOf(channel).address, undefined, {
    whyWrong: () => undefined,
    control: ({ type }) => raw.heard.push(type),
    outcome: () => ++raw.outcomes > 0,
    failed: (failure) => (raw.failure = failure),
  });
  await sim.until(() => raw.heard.includes('welcome'));
  raw.link.tell({ type: 'attach', nonce: clientNonce(id), clusterId: '', session: 0, settled: 0 });
  raw.link.output.flush();
  await sim.until(() => raw.heard.includes('attached'));
  raw.send = (tag, bytes) => (raw.link.output.add(tag, bytes), raw.link.output.flush());
  return raw;
}

const GET = mapQuery.encode({ type: 'get', map: 'm', key: 'k' });

describe('A member that serves clients', () => {
  it(
    'sends those beyond max_clients to another member, and says so if there is none',
    once(async (sim) => {
      const channels = await quietCluster(sim, 'raft', undefined, { properties: { max_clients: 1 } });
      const clients = [];
      for (const name of 'XYZ') clients.push(await clientOf(sim, channels, { name }));
      expect(clients.map((client) => client.status().member)).to.have.members(['A', 'B', 'C']);
      expect((await rejection(clientOf(sim, channels, { name: 'W', timeout: 500 }))).message).to.include(
        'max_clients',
      );
      await clients[0].close();
      await clientOf(sim, channels, { name: 'W' });
    }),
  );

  it(
    'runs no more reads for a client that takes no results, and serves the others',
    once(async (sim) => {
      const [leader] = await quietCluster(sim);
      await new ReplicatedMap(leader, 'm').set('k', 'x'.repeat(1e6));
      const raw = await rawClient(sim, await clientEnv(sim), leader);
      raw.socket.setPaused(true);
      const count = (2 * CLIENT_BYTES.each) >> 20;
      for (let sent = 0; sent < count; sent++) raw.send(Tag.read, encodeRead('quorate.maps', GET, 0));
      await sim.sleep(500);
      expect(await counterAt(await clientOf(sim, [leader])).add(1)).to.equal(1);
      raw.socket.setPaused(false);
      await sim.until(() => raw.outcomes === count || raw.failure);
      expect(raw.failure).to.be.undefined;
    }),
  );

  it(
    'hangs up on a client that makes it hold too much',
    once(async (sim) => {
      const [leader] = await quietCluster(sim);
      const raw = await rawClient(sim, await clientEnv(sim), leader);
      // These reads wait for a command that never comes.
      const read = encodeRead('quorate.maps', Buffer.alloc(2 ** 20), 1);
      for (let sent = 0; sent <= CLIENT_BYTES.each >> 20; sent++) raw.send(Tag.read, read);
      await sim.until(() => raw.failure);
      expect(logged(sim)).to.include('it does not take what it has asked for');
    }),
  );

  it(
    'hangs up on those that hold the most, when all together hold too much',
    once(async (sim) => {
      const [leader] = await quietCluster(sim);
      const [env, modest] = [await clientEnv(sim), await clientOf(sim, [leader])];
      const prefix = Buffer.alloc(FRAME_PREFIX_BYTES);
      prefix.writeUInt32LE(2 ** 23);
      const raws = [];
      for (let id = 0; id < 40; id++) raws.push(await rawClient(sim, env, leader, String(id)));
      for (const { socket } of raws) socket.write([prefix]);
      await sim.sleep(100);
      const kept = raws.filter(({ failure }) => !failure).length;
      expect(kept).to.be.within(20, CLIENT_BYTES.all / 2 ** 23);
      expect(modest.status()).to.include({ ready: true, member: leader.name });
    }),
  );

  it(
    'refuses a result that is too large for a client, and goes on',
    once(async (sim) => {
      const blob = () => ({
        apply: () => null,
        query: (length) => 'x'.repeat(length),
        snapshot: () => 0,
        restore() {},
      });
      const channels = await quietCluster(sim, 'raft', undefined, { machines: { blob } });
      const handle = (await clientOf(sim, channels)).machine('blob');
      expect(await rejection(handle.query(MAX_RESULT_BYTES))).to.include({ code: 'TOO_LARGE' });
      expect(await handle.query(1)).to.equal('x');
    }),
  );

  it(
    "hangs up on malformed input, on a proposal for another's session, and on silence",
    once(async (sim) => {
      const [leader] = await quietCluster(sim);
      const [env, other] = [await clientEnv(sim), await clientOf(sim, [leader])];
      const { id } = other.block(counters).session;
      for (const [tag, bytes] of [
        [Tag.control, Buffer.of(99)],
        [Tag.read, Buffer.of(1)],
        [Tag.command, Buffer.of(1, 0, 0, 0, 9)],
        [Tag.command, encodeProposal(proposalOf({ type: 'end', session: id }))],
        [Tag.command, encodeProposal(proposalOf({ type: 'tick' }))],
        [200, Buffer.alloc(20)],
      ]) {
        const raw = await rawClient(sim, env, leader);
        raw.send(tag, bytes);
        await sim.until(() => raw.failure, { timeout: 100 });
      }
      const silent = await rawClient(sim, env, leader);
      await sim.until(() => silent.failure, { timeout: CLIENT_SILENCE_MS + 1000 });
      expect([other.block(counters).session.id, other.status().ready]).to.eql([id, true]);
    }),
  );
});
