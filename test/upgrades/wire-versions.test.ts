import { expect } from 'chai';
import * as present from '../../lib/index.js';
import { VERSIONS } from '../../lib/wire/handshake.js';
import { join, leaderFirst, namesIn, oneView, simulated } from '../support/sim.js';
import { stackWith, withLayer } from '../support/stacks.js';

const NOW = VERSIONS.newest;
const NEXT = NOW + 1;

describe('a release with a newer wire version', () => {
  /** A second copy of every module, so that its members really speak other versions than their peers. */
  let next, nextVersions;

  before(async () => {
    // A static import may be turned into a require(), under which tsx cannot find its own hooks.
    const { register } = await import('tsx/esm/api');
    const copy = register({ namespace: 'next-release' });
    next = await copy.import('../../lib/index.ts', import.meta.url);
    ({ VERSIONS: nextVersions } = await copy.import('../../lib/wire/handshake.ts', import.meta.url));
    await copy.unregister();
    expect(nextVersions).not.to.equal(VERSIONS);
  });

  const open = (sim, release, stack, name) =>
    sim.start(name, (env) => release.Channel.open(stack, { name, env }));

  async function start(sim, release, stack, name) {
    const channel = await open(sim, release, stack, name);
    await channel.connect();
    return channel;
  }

  const startAll = (sim, stack) => Promise.all([...'ABC'].map((name) => start(sim, present, stack, name)));

  for (const [transport, below] of [
    ['TCP', {}],
    ['UDP', { TCP: { protocol: 'UDP' }, FD_SOCK: null }],
  ]) {
    for (const protocol of ['raft', 'zab']) {
      it(
        `replaces three members one by one under load, and no call fails, with ${protocol} on ${transport}`,
        simulated(async (sim) => {
          Object.assign(nextVersions, { oldest: NOW, newest: NEXT });
          const stack = stackWith(protocol, below);
          const channels = await leaderFirst(sim, await startAll(sim, stack));
          const counters = channels.map((channel) => new present.Counter(channel, 'count'));
          const results = [];
          for (const [place, old] of channels.entries()) {
            const add = async () => results.push(await counters[(place + 1) % 3].add(1, { timeout: 1000 }));
            const replace = async () => {
              await old.close();
              // In the second round, this takes a majority of one old member and one new.
              await counters[(place + 2) % 3].get({ timeout: 1000 });
              channels[place] = await start(sim, next, stack, old.name);
              counters[place] = new next.Counter(channels[place], 'count');
              await oneView(sim, channels);
              await leaderFirst(sim, channels);
            };
            const state = { isRolling: true };
            const load = async () => {
              while (state.isRolling) await add().then(() => sim.sleep(10));
            };
            await Promise.all([load(), replace().finally(() => (state.isRolling = false))]);
          }
          expect(results).to.eql(results.map((_, place) => place + 1));
          for (const counter of counters) expect(await counter.get()).to.equal(results.length);
          expect(sim.logs.filter(({ message }) => /wire version|handshake/.test(message))).to.eql([]);
        }),
      );
    }

    it(
      `is refused in plain words if it has given up the old version, and the others go on, on ${transport}`,
      simulated(async (sim) => {
        Object.assign(nextVersions, { oldest: NEXT, newest: NEXT });
        const stack = stackWith('raft', below);
        const [old, ...rest] = await leaderFirst(sim, await startAll(sim, stack));
        await old.close();
        const stranger = await start(sim, next, stack, old.name);
        await sim.sleep(10_000);

        const said = ({ name }) =>
          sim.logs.flatMap(({ message, fields }) => (fields.member === name ? message : [])).join('\n');
        const [ours, theirs] = [`${VERSIONS.oldest} to ${NOW}`, `${NEXT} to ${NEXT}`];
        for (const channel of rest) {
          expect(said(channel)).to.include(
            `${old.name}, which speaks wire versions ${theirs}. This member speaks ${ours}. Upgrade the older`,
          );
          expect(namesIn(channel)).to.eql(rest.map(({ name }) => name));
        }
        expect(said(stranger)).to.include(`speaks wire versions ${ours}. This member speaks ${theirs}.`);
        expect(stranger.status().ready).to.be.false;
        expect(await new present.Counter(rest[0], 'count').add(1)).to.equal(1);
      }),
    );
  }
});

describe("a change to a layer's header", () => {
  const note = { text: 'string' };

  /** OLD knows only notes. NEW has this declaration, and sends it these headers. Resolves to what OLD takes. */
  async function heardByOld(sim, declaration, headers) {
    const stack = withLayer(stackWith('tcp', {}), 'FRAG', { protocol: 'NOTES' });
    const [heard, handles] = [[], {}];
    const member = (name, declared) => {
      const layer = present.defineLayer({ name: 'NOTES', ...declared }, (handle) => {
        handles[name] = handle;
        return { up: (_, { text }) => heard.push(text) };
      });
      return join(sim, stack, name, { layers: [layer] });
    };
    const channels = [await member('OLD', { header: { note } }), await member('NEW', declaration)];
    await oneView(sim, channels);
    for (const header of headers) handles.NEW.send(handles.OLD.self, 'group', header);
    await sim.sleep(1000);
    expect(namesIn(channels[0])).to.eql(['NEW', 'OLD']);
    expect(sim.logs.map(({ message }) => message).join()).to.include('another version of this layer');
    return { heard, dropped: channels[0].status().dropped };
  }

  it(
    'has an older member drop a type that it does not know, and take the messages around it',
    simulated(async (sim) => {
      const headers = ['note', 'memo', 'note'].map((type, place) => ({ type, text: `${type} ${place}` }));
      expect(await heardByOld(sim, { header: { note, memo: note } }, headers)).to.eql({
        heard: ['note 0', 'note 2'],
        dropped: 1,
      });
    }),
  );

  it(
    'has an older member drop a header of a higher version, which it would otherwise misread',
    simulated(async (sim) => {
      const declaration = { version: 2, header: { memo: note, note } };
      expect(await heardByOld(sim, declaration, [{ type: 'memo', text: 'no note' }])).to.eql({
        heard: [],
        dropped: 1,
      });
    }),
  );
});
