import { expect } from 'chai';
import { expectRefusal, load, stackWith } from './fixtures.js';

const transport = (settings, options) => load(stackWith(settings), options).layers[0].options;
const label = (text, properties = {}, environment = {}) =>
  transport({ label: text }, { properties, environment }).label;

describe('placeholders', () => {
  it('tries each name as a property, then as an environment variable, then takes the default', () => {
    const text = '${a, b:default}';
    expect(label(text, { a: 'property a' }, { a: 'variable a' })).to.equal('property a');
    expect(label(text, { b: 'property b' }, { a: 'variable a' })).to.equal('variable a');
    expect(label(text, { a: undefined, b: 'property b' }, { b: 'variable b' })).to.equal('property b');
    expect(label(text)).to.equal('default');
  });

  it('splits at the first colon, nests, and mixes with text', () => {
    expect(label('${a:[::1]:${port:7800}}')).to.equal('[::1]:7800');
    expect(label('{${a}-${b:${c}}}$', { a: 0, c: false })).to.equal('{0-false}$');
  });

  it('never expands what a property or a variable holds', () => {
    expect(label('${a}${b}', { a: '${c}', c: 'no' }, { b: '$&${' })).to.equal('${c}$&${');
  });

  it('reads $${ as a plain ${', () => expect(label('$${a}', { a: 'no' })).to.equal('${a}'));

  it('treats the names of Object.prototype as any others', () => {
    expect(label('${__proto__,constructor,toString:unset}')).to.equal('unset');
    expect(label('${__proto__}', JSON.parse('{ "__proto__": "set" }'))).to.equal('set');
  });

  it("drops a value that ends up empty, so that the layer's default applies", () => {
    expect(transport({ bind_port: '${port}' }).bind_port).to.equal(7800);
    expect(transport({ bind_port: '${port:1}' }, { properties: { port: '' } }).bind_port).to.equal(7800);
    expect(transport({ hosts: ['${hosts}'] }).hosts).to.have.length(1);
    expect(transport({ hosts: [] }).hosts).to.deep.equal([]);
  });

  it('fills a list from an array, also within a JSON array', () => {
    const { hosts } = transport({ hosts: ['a:1', '${more}'] }, { properties: { more: ['b:2', 'c:3'] } });
    expect(hosts.map(({ host }) => host)).to.deep.equal(['a', 'b', 'c']);
  });

  it('warns of a value that is only partly filled', () => {
    const { warnings } = load(stackWith({ label: 'data/${name}${suffix:}', bind_port: '${port}' }));
    expect(warnings).to.have.length(1);
    expect(warnings[0]).to.include('${name} has no value');
  });

  it('counts a property as used if any placeholder mentions it', () => {
    const properties = { a: 1, b: 2, c: 3, stray: 4, unset: undefined };
    const { unusedProperties, knownProperties } = load(stackWith({ label: '${a,b:${c}}' }), { properties });
    expect(unusedProperties).to.deep.equal(['stray']);
    expect(knownProperties).to.deep.equal(['a', 'b', 'c', 'QUORATE_DISCOVERY', 'discovery']);
  });

  it('says what supplied a bad value', () => {
    const refusal = (options, words) =>
      expectRefusal(() => transport({ bind_port: '${port,PORT:x}' }, options), 'BAD_OPTION', words);
    refusal({ properties: { port: 'y' } }, 'bind_port="y" (from property port) is not a whole number');
    refusal({ environment: { PORT: 'z' } }, '(from environment variable PORT)');
    refusal({}, '(from the default of ${port,PORT})');
  });

  it('names the property that would fill a missing option, and a near miss', () => {
    const stack = { protocols: [...stackWith({}).protocols, { protocol: 'VOTE', members: '${voters}' }] };
    expectRefusal(
      () => load(stack, { properties: { voter: 'A' } }),
      'BAD_OPTION',
      '-Dvoters=',
      '"voter" is set',
    );
  });

  it('refuses a malformed placeholder', () => {
    for (const text of ['${a', '${a:${b}'])
      expectRefusal(() => label(text), 'BAD_OPTION', 'no closing brace');
    for (const text of ['${}', '${:x}', '${a,}'])
      expectRefusal(() => label(text), 'BAD_OPTION', 'lacks a name');
    expectRefusal(() => label('${a${b}}'), 'BAD_OPTION', 'inside a name');
    expectRefusal(() => label('${a:'.repeat(50_000)), 'BAD_OPTION', 'nests placeholders');
  });

  it('refuses a property that is not text, a number, a boolean or a list of text', () => {
    expectRefusal(
      () => label('${a}', { a: [{ host: 'db1' }] }),
      'BAD_OPTION',
      'The property a',
      'array of strings',
    );
  });
});
