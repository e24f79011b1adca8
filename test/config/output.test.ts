import { expect } from 'chai';
import fc from 'fast-check';
import { z } from 'zod';
import { check } from '../../lib/cli/check.js';
import { layerReference, stackJsonSchema, stackToJson } from '../../lib/config/index.js';
import { definitions, expectRefusal, layer, load, scratchFiles, stackWith } from './fixtures.js';

describe('stackToJson', () => {
  it('loads back to the same stack, whatever text the properties held', () => {
    const stack = stackWith({ label: '${label}', hosts: '${hosts}', buffer: '${kilobytes}K' });
    const anyProperties = fc.record({
      label: fc.string({ unit: fc.constantFrom('$', '{', '}', '${', ':', ',', 'a', ' ', '"', '\\') }),
      hosts: fc.subarray(['db1:1', 'db2[2]', '[::1]:3', '::1[4]']),
      kilobytes: fc.integer({ min: 1, max: 1000 }),
    });
    const roundTrip = fc.property(anyProperties, (properties) => {
      const { layers } = load(stack, { properties });
      expect(load(JSON.parse(JSON.stringify(stackToJson(layers)))).layers).to.deep.equal(layers);
    });
    fc.assert(roundTrip, { seed: 1, numRuns: 500 });
  });
});

describe('stackJsonSchema', () => {
  const custom = layer({ name: 'AUDIT', options: { rate: z.number().default(1) } });
  const { allOf } = stackJsonSchema([...definitions, custom]).properties.protocols.items;
  const schemaOf = (name) => allOf.find((branch) => branch.if.properties.protocol.const === name).then;

  it("gives each option's meaning, default and range, and allows a placeholder", () => {
    const { description, default: initial, anyOf } = schemaOf('WIRE').properties.bind_port;
    expect([description, initial]).to.deep.equal(['The port to listen on.', 7800]);
    expect(anyOf).to.deep.include.members([
      { type: 'integer', minimum: 0, maximum: 65535 },
      { $ref: '#/definitions/placeholder' },
    ]);
    expect(schemaOf('AUDIT').properties.rate.anyOf[0]).to.include({ type: 'number' });
  });

  it('requires what has no default, and allows no unknown option', () => {
    expect(schemaOf('VOTE')).to.deep.include({ required: ['members'], additionalProperties: false });
    expect(schemaOf('WIRE').required).to.deep.equal([]);
  });

  it('tells a duration from other text', () => {
    const pattern = new RegExp(schemaOf('GROUP').properties.timeout.anyOf[1].pattern);
    expect(['250', '1.5s', '2 M', '2k', '1.5', 'soon'].filter((text) => pattern.test(text))).to.deep.equal([
      '250',
      '1.5s',
      '2 M',
    ]);
  });
});

describe('layerReference', () => {
  it('lists layers, services, options, types and defaults', () => {
    expect(layerReference(definitions).split('\n')).to.include.members([
      '## WIRE',
      'Carries messages.',
      'Requires `transport`. Provides `membership`.',
      '| `bind_port` | integer | `7800` | The port to listen on. |',
      '| `label` | text | none | Any text \\| at all. |',
      '| `hosts` | addresses | `127.0.0.1:7800` |  |',
      '| `buffer` | size | `64000` bytes |  |',
      '| `mode` | `fast` or `safe` | `safe` |  |',
      '| `members` | names | required |  |',
      'No options.',
    ]);
  });
});

describe('quorate check', () => {
  const save = scratchFiles();
  const file = () => save('stack.xml', '<config><WIRE label="a${gap}"/><GROUP timeout="${wait}"/></config>');
  const options = { definitions, environment: {}, properties: { wait: '1m', unused: 'fine' } };

  it('lists the resolved stack, with warnings apart', () => {
    const { output, warnings } = check(file(), options);
    expect(output).to.include('GROUP\n  interval = 1000\n  timeout = 60000');
    expect(warnings).to.have.length(1);
    expect(warnings[0]).to.include('${gap}');
  });

  it('prints JSON that is itself a stack file', () => {
    const { output } = check(file(), { ...options, json: true });
    expect(JSON.parse(output).protocols[1]).to.deep.equal({
      protocol: 'GROUP',
      interval: 1000,
      timeout: 60000,
    });
    expect(load(save('printed.json', output)).layers).to.deep.equal(load(file(), options).layers);
  });

  it('throws what is wrong', () => {
    expectRefusal(
      () => check(file(), { definitions, properties: { wait: 'soon' } }),
      'BAD_OPTION',
      'stack.xml:1',
    );
  });
});
