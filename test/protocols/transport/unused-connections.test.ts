import { expect } from 'chai';
import { Channel, defineLayer } from '../../../lib/index.js';
import { namesUpTo } from '../../support/large-groups.js';
import { byAge, inbox, memberOf, oneView, recorded, simulated } from '../../support/sim.js';
import { stackWith, withLayer } from '../../support/stacks.js';

const STACK = stackWith('tcp', { TCP: { idle_timeout: '2.5s', relay: false } });

/** A group of 16, and what has happened to each connection that its members have dialled. */
async function groupWithDials(sim, stack = STACK, layers = []) {
  const dials = [];
  const channels = [];
  for (const name of namesUpTo(16)) {
    const open = (env) => {
      const connect = (address, events) => {
        const dial = { name, port: address.port, frames: 0, isDeaf: false };
        const data = (chunk) => dial.isDeaf || (dial.frames++, events.data(chunk));
        dials.push(dial);
        return env.network.connect(address, { ...events, data });
      };
      const properties = { hosts: '127.0.0.1:7800', bind_port: 7800 + channels.length };
      return Channel.open(stack, {
        name,
        properties,
        layers,
        env: { ...env, network: { ...env.network, connect } },
      });
    };
    channels.push(await sim.start(name, open));
  }
  await Promise.all(channels.map((channel) => channel.connect()));
  await oneView(sim, channels);
  await sim.sleep(2000);
  return { channels: byAge(channels), dials };
}

describe('an unused connection in a large view', () => {
  it(
    'stays open with few keepalives, and is made again if it turns out to be broken',
    simulated(
      async (sim) => {
        const { channels, dials } = await groupWithDials(sim);
        const views = recorded(channels[0], 'view');
        const pair = [channels[3], channels[11]];
        const between = dials.filter(({ name, port }) =>
          pair.some((one, side) => one.name === name && memberOf(pair[1 - side]).address.port === port),
        );
        const dialled = dials.length;
        for (const dial of between) dial.frames = 0;
        await sim.sleep(32_000);
        expect(dials).to.have.length(dialled);
        expect(Math.max(...between.map(({ frames }) => frames))).to.be.within(1, 8);

        for (const dial of between) dial.isDeaf = true;
        const inboxes = pair.map(inbox);
        for (const [side, one] of pair.entries()) await one.send('hello', { to: memberOf(pair[1 - side]) });
        await sim.until(() => inboxes.every((texts) => texts.includes('hello')), { timeout: 4000 });
        expect(views).to.eql([]);
      },
      { runs: 1 },
    ),
  );
});

describe('a used connection in a large view', () => {
  it(
    'is given up after the usual timeout if it is too full to write to',
    simulated(
      async (sim) => {
        const stack = stackWith('tcp', { TCP: { idle_timeout: '2.5s' } });
        const { channels, dials } = await groupWithDials(sim, stack);
        const [sender, receiver] = [channels[3], channels[11]];
        sim.partition([sender], [receiver]);
        const dialled = dials.length;
        await sender.send(Buffer.alloc(500_000), { to: memberOf(receiver) });
        await sim.until(() => dials.slice(dialled).some(({ name }) => name === sender.name), {
          timeout: 4000,
        });
      },
      { runs: 1 },
    ),
  );

  it(
    'stays open if only one end writes to it',
    simulated(
      async (sim) => {
        const oneWay = defineLayer({ name: 'ONE_WAY', summary: '', header: { tick: {} } }, (stack) => ({
          start() {
            stack.every(100, () => {
              if (stack.view?.coordinator.id === stack.self.id)
                stack.send(undefined, 'urgent', { type: 'tick' });
            });
          },
          up() {},
        }));
        const stack = withLayer(stackWith('tcp', { TCP: { idle_timeout: 500 } }), 'TCP', {
          protocol: 'ONE_WAY',
        });
        const { dials } = await groupWithDials(sim, stack, [oneWay]);
        const dialled = dials.length;
        await sim.sleep(4000);
        expect(dials).to.have.length(dialled);
      },
      { runs: 1 },
    ),
  );
});
