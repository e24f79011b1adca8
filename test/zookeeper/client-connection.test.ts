import { expect } from 'chai';
import { ZooKeeperClient } from '../../lib/zookeeper/client/index.js';
import { MAX_BACKLOG } from '../../lib/zookeeper/client/watches.js';
import { EventType, Status, SYNC_CONNECTED, Xid } from '../../lib/zookeeper/protocol/codes.js';
import { JuteWriter } from '../../lib/zookeeper/protocol/jute.js';
import { writeConnectResponse } from '../../lib/zookeeper/protocol/records.js';
import { simulated } from '../support/sim.js';
import { failure, recorder } from '../support/zk-client.js';

function frame(write) {
  const writer = new JuteWriter();
  const mark = writer.beginFrame();
  write(writer);
  return writer.endFrame(mark).take();
}

const reply = (xid, status = Status.ok) => frame((writer) => writer.int(xid).long(1n).int(status));
const CONNECT_RESPONSE = frame((writer) =>
  writeConnectResponse(writer, {
    timeoutMs: 6000,
    sessionId: 1n,
    password: Buffer.alloc(16),
    readOnly: false,
  }),
);

/** A client of a server that grants a session, and then answers each write with the next of `answers`. */
async function clientOf(sim, ...answers) {
  await sim.start('server', ({ network }) =>
    network.serve({ host: '127.0.0.1', port: 2181 }, (connection) => {
      let writes = 0;
      const data = () =>
        connection.write([writes++ === 0 ? CONNECT_RESPONSE : (answers.shift() ?? reply(Xid.ping))]);
      return { data, drain() {}, closed() {} };
    }),
  );
  return sim.start('c1', (env) => ZooKeeperClient.connect('127.0.0.1', { env }));
}

describe('the ZooKeeper client before a scripted server', () => {
  const nonsense = {
    'is cut short': reply(1),
    'is out of turn': reply(7),
    'is of another protocol': Buffer.from('HTTP/1.1 400 Bad Request\r\n'),
  };
  for (const [what, answer] of Object.entries(nonsense)) {
    it(
      `reconnects after a reply that ${what}`,
      simulated(async (sim) => {
        const zk = await clientOf(sim, answer, reply(1, Status.noNode));
        await failure(zk.setData('/a', ''), 'OUTCOME_UNKNOWN');
        expect(await zk.exists('/a')).to.equal(undefined);
      }),
    );
  }

  it(
    'does not call a write refused when the server only gave up on it',
    simulated(async (sim) => {
      const zk = await clientOf(sim, reply(1, Status.requestTimeout));
      await failure(zk.delete('/a'), 'OUTCOME_UNKNOWN');
    }),
  );

  it(
    'closes although the server answers nothing but pings',
    simulated(async (sim) => {
      const zk = await clientOf(sim);
      await Promise.all([failure(zk.delete('/a'), 'OUTCOME_UNKNOWN'), zk.close()]);
      expect([zk.state, sim.handles('c1')]).to.eql(['closed', 0]);
    }),
  );

  it(
    'stops when the server demands SASL',
    simulated(async (sim) => {
      const zk = await clientOf(sim, reply(1, Status.saslRequired));
      await failure(zk.exists('/a'), 'SASL_REQUIRED');
      expect(zk.state).to.equal('authFailed');
    }),
  );

  it(
    'holds only so many events, and tells a watcher that it has missed the rest',
    simulated(
      async (sim) => {
        const event = frame((writer) =>
          writer.int(Xid.event).long(-1n).int(0).int(EventType.dataChanged).int(SYNC_CONNECTED).string('/a'),
        );
        const zk = await clientOf(
          sim,
          reply(1),
          Buffer.concat([...Array(MAX_BACKLOG + 500).fill(event), reply(2)]),
        );
        const watcher = recorder();
        await zk.addWatch('/a', watcher);
        await zk.sync();
        expect([watcher.seen.length, watcher.seen.at(-1)]).to.eql([MAX_BACKLOG + 1, 'eventsMissed /a']);
      },
      { runs: 1 },
    ),
  );
});
