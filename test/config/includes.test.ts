import { expect } from 'chai';
import { MAX_INCLUDE_DEPTH } from '../../lib/config/includes.js';
import { MAX_STACK_FILE_BYTES } from '../../lib/config/source.js';
import { expectRefusal, load, scratchFiles } from './fixtures.js';

describe('<include>', () => {
  const save = scratchFiles();
  const including = (attributes) => save('main.xml', `<config>\n<include ${attributes}/>\n<GROUP/></config>`);
  const wireOf = (file, properties = {}) => load(file, { properties }).layers[0].options;
  before(() => save('wire.xml', '<config>\n<WIRE bind_port="1"\n label="included"/></config>'));

  it('reads beside the including file, and lets further attributes override', () => {
    expect(wireOf(including('file="wire.xml" bind_port="2" mode="fast"'))).to.include({
      bind_port: 2,
      mode: 'fast',
      label: 'included',
    });
  });

  it('takes the name from a placeholder, and a file that is one layer or JSON', () => {
    save('bare.xml', '<WIRE bind_port="3"/>');
    save('wire.json', '{ "protocols": [{ "protocol": "WIRE", "bind_port": 4 }] }');
    const file = including('file="${base:wire.xml}"');
    const ports = [undefined, 'bare.xml', 'wire.json'].map((base) => wireOf(file, { base }).bind_port);
    expect(ports).to.eql([1, 3, 4]);
    expect(load(file, { properties: { base: 'bare.xml' } }).unusedProperties).to.eql([]);
  });

  it('overrides the layer that sets the attribute, through nested includes', () => {
    save('both.xml', '<config><include file="wire.xml"/><GROUP timeout="2s"/></config>');
    const { layers } = load(save('outer.xml', '<config><include file="both.xml" timeout="3s"/></config>'));
    expect(layers[1].options.timeout).to.equal(3000);
  });

  it('names the file and line that hold a mistake', () => {
    save('slip.xml', '<config>\n<WIRE\n lable="x"/></config>');
    expectRefusal(() => load(including('file="slip.xml"')), 'UNKNOWN_OPTION', 'slip.xml:3: ');
    expectRefusal(() => load(including('file="wire.xml" bind_port="x"')), 'BAD_OPTION', 'main.xml:2: ');
  });

  const mistakes = {
    'file="absent.xml"': ['STACK_NOT_FOUND', 'absent.xml', 'starts at the including file'],
    'file="https://stacks.invalid/wire.xml"': ['STACK_NOT_FOUND', 'local files only'],
    'file="main.xml"': ['BAD_STACK', 'includes itself'],
    'file="${base}"': ['BAD_STACK', 'Set the property base'],
    'href="wire.xml"': ['BAD_STACK', 'names no file'],
  };
  for (const [attributes, [code, ...words]] of Object.entries(mistakes)) {
    it(`refuses ${attributes}`, () =>
      expectRefusal(() => load(including(attributes)), code, 'main.xml:2: ', ...words));
  }

  it('limits the depth', () => {
    save('1.xml', '<WIRE bind_port="5"/>');
    for (let depth = 2; depth <= MAX_INCLUDE_DEPTH + 1; depth++)
      save(`${depth}.xml`, `<config><include file="${depth - 1}.xml"/></config>`);
    expect(wireOf(including(`file="${MAX_INCLUDE_DEPTH}.xml"`)).bind_port).to.equal(5);
    expectRefusal(
      () => load(including(`file="${MAX_INCLUDE_DEPTH + 1}.xml"`)),
      'BAD_STACK',
      'nest more than',
    );
  });

  it('limits the size, counting a file each time', () => {
    save('padded.xml', '<config/>'.padEnd(MAX_STACK_FILE_BYTES / 2));
    const file = save('thrice.xml', `<config>${'<include file="padded.xml"/>'.repeat(3)}</config>`);
    expectRefusal(() => load(file), 'BAD_STACK', 'bytes in all');
  });
});
