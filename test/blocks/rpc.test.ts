import { deserialize, serialize } from 'node:v8';
import { expect } from 'chai';
import { Rpc } from '../../lib/index.js';
import { byAge, memberOf, rejection, simulated, tracked } from '../support/sim.js';

/** A, B and C, whose `after` answers with their name once their own delay has passed. */
async function served(sim) {
  const channels = await sim.cluster('tcp');
  const runs = [];
  const rpcs = channels.map(
    (channel) =>
      new Rpc(channel, 'demo', {
        add: (a, b = 1) => a + b,
        note: () => void runs.push(channel.name),
        date: () => new Date(),
        async after(delays) {
          if (delays[channel.name] === 'throw') throw new Error(`${channel.name} refuses`);
          await sim.sleep(delays[channel.name] ?? 0);
          return channel.name;
        },
      }),
  );
  return { channels, rpcs, rpc: rpcs[0], members: channels.map(memberOf), runs };
}

const summary = (replies) =>
  Object.fromEntries(replies.map(({ member, value, reason }) => [member.name, reason?.code ?? value]));
const withThree = (scenario) => simulated(async (sim) => scenario(sim, await served(sim)), { runs: 2 });

describe('Rpc', () => {
  it(
    'calls one member, itself too, once despite loss and duplication',
    withThree(async (sim, { rpc, members, runs }) => {
      Object.assign(sim.network, { loss: 0.3, duplication: 0.3 });
      expect([
        await rpc.call(members[1], 'add', [1, 2]),
        await rpc.call(members[0], 'add', [1, undefined]),
      ]).to.eql([3, 2]);
      expect([await rpc.call(members[2], 'note'), await sim.sleep(1000), runs]).to.eql([
        undefined,
        undefined,
        ['C'],
      ]);
    }),
  );

  it(
    'calls all or some, and reports each failure beside the results',
    withThree(async (sim, { rpc, members, runs }) => {
      expect(summary(await rpc.callMany('after', [{ B: 'throw' }]))).to.eql({
        A: 'A',
        B: 'REJECTED',
        C: 'C',
      });
      expect(
        Object.keys(summary(await rpc.callMany('note', [], { to: [members[2], members[1], members[2]] }))),
      ).to.eql(['C', 'B']);
      expect([runs.sort(), await rpc.callMany('note', [], { to: [] })]).to.eql([['B', 'C'], []]);
    }),
  );

  it(
    'waits only for the first success, or a majority',
    withThree(async (sim, { rpc }) => {
      const start = sim.now;
      expect(
        summary(await rpc.callMany('after', [{ A: 'throw', B: 10, C: 5000 }], { until: 'first' })),
      ).to.eql({ B: 'B' });
      expect(summary(await rpc.callMany('after', [{ A: 20, B: 5000, C: 10 }], { until: 'majority' }))).to.eql(
        { A: 'A', C: 'C' },
      );
      const error = await rejection(
        rpc.callMany('after', [{ A: 'throw', B: 'throw', C: 5000 }], { until: 'majority' }),
      );
      expect([error.code, summary(error.replies)]).to.eql([
        'TOO_FEW_REPLIES',
        { A: 'REJECTED', B: 'REJECTED' },
      ]);
      expect(sim.now - start).to.be.below(50);
    }),
  );

  for (const rank of [1, 2]) {
    it(
      `ends the calls to a leaving coordinator whose last view reaches only ${rank === 1 ? 'its successor' : 'another member'}`,
      withThree(async (sim, { channels, rpcs }) => {
        const ranked = byAge(channels);
        const [leaver, ...others] = ranked;
        const calls = others.map((channel) =>
          tracked(rpcs[channels.indexOf(channel)].callMany('after', [{ [leaver.name]: 60_000 }])),
        );
        await sim.sleep(5);
        let hidden = 0;
        sim.intercept(
          (packet) =>
            packet.from === leaver.name &&
            packet.header('GMS')?.type === 'commit' &&
            packet.to !== ranked[rank].name &&
            ++hidden > 0,
        );
        await leaver.close();
        await sim.until(() => calls.every(({ settled }) => settled), { timeout: 1500 });
        const expected = { A: 'A', B: 'B', C: 'C', [leaver.name]: 'MEMBER_LEFT' };
        expect(calls.map(({ value }) => summary(value))).to.eql([expected, expected]);
        expect(hidden).to.be.above(0);
      }),
    );
  }

  for (const [how, end] of [
    ['dies', (sim, channel) => sim.crash(channel)],
    ['closes', (sim, channel) => channel.close()],
  ]) {
    it(
      `ends the part of a member that ${how} with the view`,
      withThree(async (sim, { channels, rpc, members }) => {
        const all = tracked(rpc.callMany('after', [{ C: 60_000 }]));
        const one = tracked(rpc.call(members[2], 'after', [{ C: 60_000 }]));
        await sim.sleep(5);
        end(sim, channels[2]);
        await sim.sleep(200);
        expect([summary(all.value), one.error.code]).to.eql([
          { A: 'A', B: 'B', C: 'MEMBER_LEFT' },
          'MEMBER_LEFT',
        ]);
        expect((await rejection(rpc.call(members[2], 'note'))).code).to.equal('NOT_A_MEMBER');
      }),
    );
  }

  it(
    'ends on a timeout with what has come, and on a signal or a close with an error',
    withThree(async (sim, { channels, rpc, members }) => {
      expect(summary(await rpc.callMany('after', [{ B: 500 }], { timeout: 100 }))).to.eql({
        A: 'A',
        B: 'NO_REPLY',
        C: 'C',
      });
      const controller = new AbortController();
      const calls = [{ timeout: 100 }, { signal: controller.signal }, {}].map((options) =>
        rejection(rpc.call(members[1], 'after', [{ B: 9000 }], options)),
      );
      await sim.sleep(200);
      controller.abort();
      await channels[0].close();
      expect((await Promise.all(calls)).map(({ code }) => code)).to.eql(Array(3).fill('NO_REPLY'));
      expect(sim.handles('A')).to.equal(0);
    }),
  );

  it(
    'says what is wrong with a call',
    withThree(async (sim, { channels, rpcs, rpc, members: [, b, c], runs }) => {
      rpcs[2].close();
      for (const [call, code, message] of [
        [() => rpc.call(b, 'ad', [1]), 'UNKNOWN_METHOD', 'Did you mean "add"'],
        [() => rpc.call(b, 'constructor'), 'UNKNOWN_METHOD', 'no method'],
        [() => rpc.call(c, 'note'), 'UNKNOWN_METHOD', 'No Rpc serves "demo"'],
        [() => rpc.call(b, 'date'), 'BAD_RESULT', 'Date'],
        [() => rpc.call(b, 'add', [NaN]), 'BAD_ARGUMENT', 'NaN'],
        [() => rpc.call(b, 'add', 1), 'BAD_ARGUMENT', 'as an array'],
        [() => rpc.call(undefined, 'note'), 'BAD_ARGUMENT', 'member from the view'],
        [() => rpc.callMany('note', [], { to: undefined }), 'BAD_ARGUMENT', 'Leave it out'],
        [() => rpc.callMany('note', [], { until: 'most' }), 'BAD_ARGUMENT', '"majority"'],
        [async () => new Rpc(channels[0], 'demo', { other() {} }), 'BAD_ARGUMENT', 'already serves'],
      ]) {
        const error = await rejection(call());
        expect(error.code, String(call)).to.equal(code);
        expect(error.message).to.include(message);
      }
      expect(runs).to.eql([]);
    }),
  );

  it(
    'awaits any thenable, and reports a method that throws at once',
    withThree(async (sim, { channels, members }) => {
      const [caller] = channels.map(
        (channel) =>
          new Rpc(channel, 'kinds', {
            thenable: () => ({ then: (resolve) => resolve(7) }),
            throws() {
              throw new Error('at once');
            },
          }),
      );
      expect(await caller.call(members[1], 'thenable')).to.equal(7);
      expect(await rejection(caller.call(members[1], 'throws'))).to.include({ code: 'REJECTED' });
    }),
  );

  it(
    'takes a codec, and can call without serving',
    withThree(async (sim, { channels, members }) => {
      const options = { codec: { encode: serialize, decode: deserialize } };
      new Rpc(channels[1], 'rich', { double: (big) => new Set([big * 2n]) }, options);
      expect(await new Rpc(channels[0], 'rich', undefined, options).call(members[1], 'double', [2n])).to.eql(
        new Set([4n]),
      );
    }),
  );

  it(
    'says so at once when a result cannot be sent for all the others that wait',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        const options = { codec: { encode: serialize, decode: deserialize } };
        new Rpc(b, 'big', { get: () => Buffer.alloc(10_000_000) }, options);
        const rpc = new Rpc(a, 'big', undefined, options);
        const ends = await Promise.all(
          Array.from({ length: 16 }, () =>
            rpc.call(memberOf(b), 'get', [], { timeout: 5000 }).then(
              () => 'ok',
              ({ code }) => code,
            ),
          ),
        );
        expect([...new Set(ends)]).to.eql(['ok', 'BAD_RESULT']);
      },
      { runs: 1 },
    ),
  );
});
