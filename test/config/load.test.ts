import { expect } from 'chai';
import { z } from 'zod';
import { suggest } from '../../lib/config/index.js';
import { definitions, expectRefusal, layer, load, stackOf, stackWith } from './fixtures.js';

describe('checking a stack', () => {
  it('gives the layers bottom first, with defaults filled in and unset options left out', () => {
    const { layers, warnings } = load(stackWith({ buffer: '1M', label: undefined, mode: null }));
    expect(layers.map(({ definition }) => definition.name)).to.deep.equal(['WIRE', 'GROUP']);
    expect(layers[0].options).to.deep.equal({
      bind_port: 7800,
      hosts: [{ host: '127.0.0.1', port: 7800 }],
      buffer: 1_000_000,
      no_delay: false,
      mode: 'safe',
    });
    expect(warnings).to.deep.equal([]);
  });

  const twoLayers = (second) => ({ protocols: [{ protocol: 'WIRE' }, second] });
  const mistakes = {
    'a layer in lower case': [stackOf('wire'), 'UNKNOWN_LAYER', 'protocols[0]', 'Did you mean WIRE?'],
    'a layer named constructor': [stackOf('constructor'), 'UNKNOWN_LAYER', 'The layers are WIRE'],
    'an option in camel case': [stackWith({ bindPort: 1 }), 'UNKNOWN_OPTION', 'Did you mean bind_port?'],
    'an unknown option with an empty value': [stackWith({ toString: '' }), 'UNKNOWN_OPTION', '"toString"'],
    'a value out of range': [
      stackWith({ bind_port: 70000 }),
      'BAD_OPTION',
      'WIRE bind_port=70000 is out of range',
    ],
    'a missing option': [stackOf('WIRE', 'GROUP', 'VOTE'), 'BAD_OPTION', 'VOTE needs a value for members'],
    'options that disagree': [
      twoLayers({ protocol: 'GROUP', timeout: 5 }),
      'BAD_OPTION',
      'GROUP timeout: It must be longer',
    ],
    'a service that nothing provides': [
      twoLayers({ protocol: 'VOTE', members: 'A' }),
      'MISSING_SERVICE',
      'protocols[1]',
      'Add GROUP before VOTE.',
    ],
    'a service provided above': [
      { protocols: [{ protocol: 'WIRE' }, { protocol: 'VOTE', members: 'A' }, { protocol: 'GROUP' }] },
      'MISSING_SERVICE',
      'GROUP provides it, but is above',
    ],
    'a stack listed top first': [stackOf('GROUP', 'WIRE'), 'MISSING_SERVICE', 'first layer', 'bottom first'],
    'no transport': [stackOf('GROUP'), 'MISSING_SERVICE', 'Add WIRE or PIGEON before GROUP.'],
    'no membership': [stackOf('WIRE'), 'MISSING_SERVICE', 'membership', 'Add GROUP'],
    'a layer given twice': [stackOf('WIRE', 'GROUP', 'GROUP'), 'BAD_STACK', 'protocols[2]', 'protocols[1]'],
    'no layers': [stackOf(), 'BAD_STACK', 'no layers'],
    'no protocols key': [{}, 'BAD_STACK', '"protocols" array'],
    'an entry that is only a name': [{ protocols: ['WIRE'] }, 'BAD_STACK', '"WIRE" is not a layer'],
    'an entry with no name': [{ protocols: [{ name: 'WIRE' }] }, 'BAD_STACK', '"protocol" key'],
    'null for a stack': [null, 'BAD_STACK', 'not a stack'],
  };
  for (const [mistake, [stack, ...refusal]] of Object.entries(mistakes)) {
    it(`explains ${mistake}`, () => expectRefusal(() => load(stack), ...refusal));
  }

  describe("a user's layer", () => {
    const withLayer = (declaration) => ({ definitions: [...definitions, layer(declaration)] });

    it('loads like any other, with plain zod schemas too', () => {
      const options = withLayer({ name: 'AUDIT', options: { rate: z.number().max(1) } });
      const stack = (rate) => ({ protocols: [...stackWith({}).protocols, { protocol: 'AUDIT', rate }] });
      expect(load(stack(0.5), options).layers[2].options).to.deep.equal({ rate: 0.5 });
      expectRefusal(() => load(stack(2), options), 'BAD_OPTION', 'AUDIT rate=2 is refused. Too big');
    });

    it('may not take the name of another', () => {
      expectRefusal(
        () => load(stackWith({}), withLayer({ name: 'WIRE' })),
        'BAD_ARGUMENT',
        'Two layers are named WIRE',
      );
    });

    it('may not have an option that JSON could not set', () => {
      const options = withLayer({ name: 'AUDIT', options: { protocol: z.string() } });
      expectRefusal(() => load(stackWith({}), options), 'BAD_ARGUMENT', 'Rename the option');
    });
  });
});

describe('suggest', () => {
  const names = ['TCP', 'TCPPING', 'GMS', 'NAKACK', 'bind_port'];

  it('finds the name behind a slip', () => {
    const slips = ['TPC', 'tcp_ping', 'NAKACK2', 'pbcast.GMS', 'port'];
    expect(slips.map((slip) => suggest(slip, names))).to.deep.equal([
      'TCP',
      'TCPPING',
      'NAKACK',
      'GMS',
      'bind_port',
    ]);
  });

  it('offers nothing when no name is near', () => {
    for (const name of ['SEQUENCER', 'x', '']) expect(suggest(name, names)).to.equal(undefined);
  });
});
