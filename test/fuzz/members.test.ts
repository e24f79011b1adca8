import fc from 'fast-check';
import { builtIns } from '../../lib/built-in.js';
import { Counter, defineLayer } from '../../lib/index.js';
import { simulate } from '../../lib/simulation/index.js';
import { headerCodecOf } from '../../lib/wire/header.js';
import { layerIdOf } from '../../lib/wire/message.js';
import { stackWith, withLayer } from '../support/stacks.js';
import { frugally, runs, variantsOf } from './support.js';

/** Every copy of a value in which one number has been changed. */
function variations(value, change) {
  if (typeof value === 'number') return [change(value)];
  if (typeof value !== 'object' || !value || Buffer.isBuffer(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) =>
    variations(inner, change).map((changed) =>
      Array.isArray(value) ? value.with(key, changed) : { ...value, [key]: changed },
    ),
  );
}

/** Hands messages to one layer of each of three running members, and returns the errors that members stopped with. */
function deliver(stack, layer, forgeries) {
  const codec = headerCodecOf(layer);
  const layerId = layerIdOf(layer.name);
  const seen = [];
  // A header's `int` cannot hold all that a `long` can.
  const fits = (header) => {
    try {
      return codec.encode(header).length > 0;
    } catch {
      return false;
    }
  };
  const forger = defineLayer({ name: 'FORGER' }, (slot) => ({
    up(message) {
      const inject = (forged) => slot.env.clock.atTurnEnd(() => slot.up(forged));
      seen.push({ message, inject });
      slot.up(message);
    },
  }));
  const below = stack.protocols[stack.protocols.findIndex(({ protocol }) => protocol === layer.name) - 1];

  return simulate({ seed: 1 }, async (sim) => {
    const members = await sim.cluster(withLayer(stack, below.protocol, { protocol: 'FORGER' }), undefined, {
      layers: [forger],
    });
    for (const { header, pick, place, number, isRelative } of forgeries) {
      const member = members[pick % members.length];
      member.send('hello').catch(() => {});
      if (member.status().role) new Counter(member, 'orders').add(1).catch(() => {});
      await sim.sleep(5);
      // Made-up headers seldom get past the checks of view, cluster and term. Real ones with one wrong number do.
      const own = seen.filter(({ message }) => message.headers?.layerId === layerId);
      const recent = (own.length > 0 ? own : seen).slice(-20);
      const { message, inject } = recent[pick % recent.length];
      const real =
        own.length > 0 && !header
          ? variations(codec.decode(message.headers.body), (old) =>
              isRelative ? old + (number % 4) : number,
            ).filter(fits)
          : [];
      const forged = header ?? real[place % real.length];
      if (forged)
        inject({
          ...message,
          headers: { ...message.headers, layerId, version: layer.version ?? 1, body: codec.encode(forged) },
        });
    }
    await sim.sleep(1000);
    return sim.logs
      .filter(({ level, fields }) => level === 'error' && fields.err)
      .map(({ fields }) => fields.err);
  });
}

/** Members trust one another, so a lie may stop one. It must then say why, and not trip over the value. */
const isDeliberate = (error) => !error.cause && error.name === 'QuorateError';

describe('well-formed headers with wild values', () => {
  const stacks = ['raft', 'zab', 'elastic', 'sequencer'].map((name) =>
    withLayer(stackWith(name, {}), 'FRAG', { protocol: 'COMPRESS' }),
  );
  for (const layer of builtIns.layers.filter(({ header }) => header)) {
    const stack = stacks.find(({ protocols }) => protocols.some(({ protocol }) => protocol === layer.name));
    // Nothing can be put below a transport.
    if (!stack || layer.provides?.includes('transport')) continue;
    it(`for ${layer.name} neither hang a member nor make it throw by accident`, () => {
      const forgery = fc.record({
        header: fc.option(variantsOf(layer.header), { freq: 2, nil: undefined }),
        pick: fc.nat(59),
        place: fc.nat(59),
        number: fc.constantFrom(-1, 0, 1, 2, 1001, 2 ** 31 - 1, -(2 ** 31), 2 ** 50),
        isRelative: fc.boolean(),
      });
      const property = fc.asyncProperty(
        fc.array(forgery, { minLength: 1, maxLength: 40, size: 'max' }),
        async (forgeries) => {
          for (const error of await deliver(stack, layer, forgeries)) {
            if (!isDeliberate(error)) throw error;
          }
        },
      );
      return frugally(() => fc.assert(property, runs(250)));
    });
  }
});
