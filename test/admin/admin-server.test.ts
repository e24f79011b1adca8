import { expect } from 'chai';
import { Secret } from '../../lib/core/secret.js';
import { Counter, ReplicatedMap } from '../../lib/index.js';
import { call } from '../../lib/admin/client/call.js';
import { credentialsOf } from '../../lib/wire/caller-credentials.js';
import { adminServerLimits } from '../../lib/admin/member/admin-server.js';
import { inspector } from '../../lib/admin/member/inspector.js';
import { overviewOf } from '../../lib/admin/client/overview.js';
import { survey } from '../../lib/admin/client/survey.js';
import { controlFrame, helloFrom, VERSIONS } from '../../lib/wire/handshake.js';
import { leaderFirst, memberOf, rejection, simulated } from '../support/sim.js';
import { clientEnv, create, ensemble, get, settled } from '../support/zk-sim.js';

const STATUS = { command: 'status' };
const addressOf = (channel) => memberOf(channel).address;

async function tool(sim, ...secrets) {
  const env = await clientEnv(sim);
  const credentials = await credentialsOf(env.disk, { secret: secrets.map((text) => new Secret(text)) });
  const caller = { env, credentials, timeoutMs: 20_000 };
  return {
    ask: (channel, request, sink) => call(caller, addressOf(channel), request, sink),
    look: async (channel) => overviewOf(await survey(caller, [addressOf(channel)])),
    /** Makes a request, and neither reads nor hangs up. */
    loiter(channel, request) {
      const events = { data() {}, drain() {}, closed() {} };
      const connection = env.network.connect(addressOf(channel), events);
      connection.write(controlFrame({ type: 'operator', ...VERSIONS }));
      connection.write(controlFrame({ type: 'request', text: JSON.stringify(request) }));
      connection.setPaused(true);
    },
  };
}

describe('the admin server', () => {
  for (const stack of ['raft', 'zab', 'elastic', 'udp']) {
    it(
      `on ${stack}, one address leads to all members`,
      simulated(async (sim) => {
        const channels = await sim.cluster(stack);
        const { problems, members } = await (await tool(sim)).look(channels[1]);
        expect(problems).to.eql([]);
        expect(members.map(({ name }) => name)).to.eql(['A', 'B', 'C']);
      }),
    );
  }

  for (const stack of ['raft', 'zab']) {
    for (const [place, role] of ['leader', 'follower', 'learner'].entries()) {
      it(
        `on ${stack}, a ${role} that is cut off stops being ready, and the split shows from both sides`,
        simulated(async (sim) => {
          const channels = await leaderFirst(sim, await sim.cluster(stack, ['A', 'B', 'C', 'D']));
          if (role === 'learner') await channels[0].removeVoter(channels[place].name);
          const [alone] = channels.splice(place, 1);
          const { look } = await tool(sim);
          sim.partition([alone], channels);
          await sim.until(() => !alone[inspector].report().ready, { timeout: 5000 });
          await sim.sleep(20_000);
          for (const side of role === 'learner' ? [alone] : [alone, channels[0]]) {
            const { split, problems } = await look(side);
            expect(split, problems.join('\n')).to.equal(true);
            expect(problems.join('\n'))
              .to.include('different views')
              .and.include(`${alone.name} is not ready`);
          }
        }),
      );
    }
  }

  it(
    'shows how far a follower trails, and a voter that is gone',
    simulated(async (sim) => {
      const [leader, slow] = await leaderFirst(sim, await sim.cluster('raft'));
      const { look } = await tool(sim);
      await sim.sleep(500);
      sim.intercept(({ to, lane }) => to === slow.name && lane === 'link');
      for (let count = 0; count < 7; count++) await new Counter(leader, 'n').add(1);
      const { members } = await look(leader);
      expect(members.map(({ lag }) => lag)).to.eql(members.map(({ name }) => (name === slow.name ? 7 : 0)));
      sim.crash(slow);
      await sim.sleep(10_000);
      expect((await look(leader)).problems.join()).to.include(`Voter ${slow.name} is unreachable`);
    }),
  );

  for (const greets of [false, true]) {
    it(
      `a change whose connection is lost ${greets ? 'after the greeting is sent once' : 'before the greeting is not sent'}`,
      simulated(async (sim) => {
        const [a] = await sim.cluster('raft', ['A']);
        const { clock } = await clientEnv(sim);
        const written = [];
        function connect(_address, events) {
          clock.after(1, () => {
            if (greets) events.data(Buffer.concat(controlFrame(helloFrom(memberOf(a), { cluster: 'shop' }))));
            events.closed('ended');
          });
          return { write: (frame) => written.push(Buffer.concat(frame).toString()), close() {} };
        }
        const caller = { env: { clock, network: { connect } }, credentials: [{}, {}], timeoutMs: 1000 };
        const { code } = await rejection(call(caller, addressOf(a), { command: 'remove', name: 'B' }));
        expect(code).to.equal(greets ? 'OUTCOME_UNKNOWN' : 'NOT_CONNECTED');
        expect(written.filter((text) => text.includes('remove'))).to.have.length(greets ? 1 : 0);
      }),
    );
  }

  it(
    'refuses requests that it does not know, and goes on',
    simulated(async (sim) => {
      const [a] = await sim.cluster('raft');
      const { ask } = await tool(sim);
      for (const request of [
        null,
        { command: 'format' },
        { command: 'force', acceptDataLoss: 'false' },
        { command: 'remove', name: '', timeout: 1000 },
        { command: 'remove', name: 'B', timeout: -1 },
      ])
        expect((await rejection(ask(a, request))).code).to.equal('BAD_ARGUMENT');
      expect((await ask(a, STATUS)).voters).to.have.length(3);
    }),
  );

  it(
    'serves only so many tools, drops those that idle, and leaves nothing open at a close',
    simulated(
      async (sim) => {
        const [a] = await sim.cluster('raft');
        await new ReplicatedMap(a, 'm').set('big', 'x'.repeat(2_000_000));
        const { ask, loiter } = await tool(sim);
        loiter(a, { command: 'backup', local: false, timeout: 1000 });
        for (let count = 1; count < adminServerLimits.connections; count++) {
          loiter(a, STATUS);
          await sim.sleep(20);
        }
        expect((await rejection(ask(a, STATUS))).code).to.equal('OVERLOADED');
        await sim.sleep(adminServerLimits.idleMs + 1000);
        expect((await ask(a, STATUS)).name).to.equal('A');

        loiter(a, { command: 'backup', local: false, timeout: 1000 });
        const waiting = rejection(ask(a, { command: 'add', name: 'nobody', timeout: 15_000 }));
        await sim.sleep(1000);
        await a.close();
        expect((await waiting).code).to.equal('OUTCOME_UNKNOWN');
        await sim.sleep(2000);
        expect(sim.handles(a)).to.equal(0);
      },
      { runs: 1 },
    ),
  );

  it(
    'on a ZooKeeper server, refuses a change of voters, and forces a recovery that lasts',
    simulated(async (sim) => {
      const [leader, survivor, other] = await ensemble(sim);
      await (await leader.connect()).ok(create('/kept'));
      await sim.sleep(500);
      const { channel } = survivor.process;
      const { ask } = await tool(sim);
      const refusal = await rejection(ask(channel, { command: 'remove', name: other.name, timeout: 1000 }));
      expect(refusal).to.include({ code: 'CHANGE_REFUSED' }).and.property('message').includes('zoo.cfg');

      for (const lost of [leader, other]) sim.crash(lost);
      await sim.until(() => survivor.role === undefined);
      expect(await ask(channel, STATUS)).to.include({ ready: false });
      await ask(channel, { command: 'force', acceptDataLoss: true });
      await sim.sleep(20_000);
      expect(await ask(channel, STATUS)).to.deep.include({ ready: true, voters: [survivor.name] });
      const wire = await survivor.connect();
      await wire.ok(get('/kept'));
      await wire.ok(create('/after'));

      for (const lost of [leader, other]) await lost.start({ dataDir: '/empty' });
      await settled(sim, [leader, survivor, other]);
      await sim.until(() => survivor.status.voters.length === 3);
    }),
  );
});
