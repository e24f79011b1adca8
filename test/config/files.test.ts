import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { describeStack, MAX_STACK_FILE_BYTES } from '../../lib/config/source.js';
import { expectRefusal, load, scratchFiles } from './fixtures.js';

const XML = `<config>
  <WIRE bind_port="7801"
        label="café" no_delay="true"/>
  <GROUP timeout="2.5s"/>
</config>
`;

const JSON_TEXT = `{
  "protocols": [
    { "protocol": "WIRE", "bind_port": 7801,
      "label": "café", "no_delay": true },
    { "protocol": "GROUP", "timeout": "2.5s" }
  ]
}
`;

describe('stack files', () => {
  const save = scratchFiles();
  const expected = () => load(JSON.parse(JSON_TEXT)).layers;

  const sameStack = {
    'plain.xml': XML,
    'plain.json': JSON_TEXT,
    'windows.xml': `\uFEFF<?xml version="1.0" encoding="UTF-8"?>\n${XML}`.replaceAll('\n', '\r\n'),
    'windows.json': `\uFEFF${JSON_TEXT}`.replaceAll('\n', '\r\n'),
    'single-quotes.xml': XML.replaceAll('"', "'"),
    'spaces-and-capitals.xml': XML.replace('="7801"', ' = " 7801 "').replace('true', 'TRUE'),
    'comments.xml': XML.replace('<GROUP', '<!-- <VOTE/> --><GROUP'),
    'comments.json': `// ours\n${JSON_TEXT.replace('"2.5s" }', '"2.5s", /* slow */ },')}`,
    'schema.json': JSON_TEXT.replace('{', '{ "$schema": "./stack.schema.json",'),
    'namespaces.xml': XML.replace(
      '<config>',
      '<config xmlns="urn:a" xmlns:q="urn:a" xmlns:xsi="urn:b" xsi:schemaLocation="c d">',
    ).replace('<GROUP', '<q:GROUP'),
    'version.xml': XML.replace('<config>', '<config version="4.2.0">'),
    'other-extension.conf': XML,
  };
  for (const [name, text] of Object.entries(sameStack)) {
    it(`reads ${name} as the same stack`, () =>
      expect(load(save(name, text)).layers).to.deep.equal(expected()));
  }

  it('takes a file URL, as an object or as text', () => {
    const url = pathToFileURL(save('with space.xml', XML));
    expect(load(url).layers).to.deep.equal(expected());
    expect(load(url.href).layers).to.deep.equal(expected());
  });

  const mistakes = [
    ['layer.xml:4', XML.replace('<GROUP ', '<GRUOP\n'), 'UNKNOWN_LAYER', 'Did you mean GROUP?'],
    ['layer.json:5', JSON_TEXT.replace('GROUP', 'GRUOP'), 'UNKNOWN_LAYER', 'Did you mean GROUP?'],
    ['option.xml:3', XML.replace('label', 'lable'), 'UNKNOWN_OPTION', 'Did you mean label?'],
    ['option.json:4', JSON_TEXT.replace('label', 'lable'), 'UNKNOWN_OPTION', 'Did you mean label?'],
    ['crlf.xml:4', XML.replace('2.5s', 'soon').replaceAll('\n', '\r\n'), 'BAD_OPTION', 'is not a duration'],
    ['proto.xml:3', XML.replace('label', '__proto__'), 'UNKNOWN_OPTION', '"__proto__"'],
    ['proto.json:4', JSON_TEXT.replace('label', '__proto__'), 'UNKNOWN_OPTION', '"__proto__"'],
    ['twice.xml:3', XML.replace('label', 'bind_port'), 'BAD_STACK', 'duplicate attribute: bind_port'],
    ['twice.json:4', JSON_TEXT.replace('label', 'bind_port'), 'BAD_STACK', 'already given on line 3'],
    ['root.xml:1', XML.replaceAll('config', 'stack'), 'BAD_STACK', 'inside <config>'],
    ['root.json:2', JSON_TEXT.replace('protocols', 'protocol'), 'BAD_STACK', 'Did you mean protocols?'],
    ['root-option.xml:1', XML.replace('<config', '<config label="x"'), 'BAD_STACK', 'takes no options'],
    ['unclosed.xml:4', XML.replace('"true"/>', '"true">'), 'BAD_STACK', '<GROUP> is inside <WIRE>'],
    ['tag-in-tag.xml:3', XML.replace('label', '<a/> label'), 'BAD_STACK', 'End the tag'],
    ['text.xml:4', XML.replace('<GROUP', 'GROUP'), 'BAD_STACK', 'does not belong in a stack'],
    ['cut-off.xml:5', XML.replace('</config>\n', ''), 'BAD_STACK', 'unclosed tag'],
    ['entity.xml:1', `<!DOCTYPE config [<!ENTITY a "b">]>${XML}`, 'BAD_STACK', 'Custom entities'],
    ['undeclared.xml:3', XML.replace('café', '&a;'), 'BAD_STACK', 'Custom entities'],
    ['quotes.json:5', JSON_TEXT.replace('"2.5s"', "'2.5s'"), 'BAD_STACK', 'double quotes'],
    ['backslash.json:4', JSON_TEXT.replace('café', 'C:\\data'), 'BAD_STACK', 'backslash'],
    ['comma.json:5', JSON_TEXT.replace('true },', 'true }'), 'BAD_STACK', 'comma expected'],
    ['deep.json:1', '['.repeat(100_000), 'BAD_STACK', 'nest more than'],
    ['empty.xml:1', '\n', 'BAD_STACK', 'is empty'],
    ['stack.yaml:1', 'protocols:\n', 'BAD_STACK', 'begins with neither'],
    ['utf16.xml', Buffer.from(`\uFEFF${XML}`, 'utf16le'), 'BAD_STACK', 'Save it as UTF-8'],
    ['latin1.xml', Buffer.from(XML, 'latin1'), 'BAD_STACK', 'Save it as UTF-8'],
    ['large.xml', XML.padEnd(MAX_STACK_FILE_BYTES + 1), 'BAD_STACK', `may have ${MAX_STACK_FILE_BYTES}`],
  ];
  for (const [place, content, code, words] of mistakes) {
    it(`names the place and the cause of ${place}`, () => {
      expectRefusal(() => load(save(place.split(':')[0], content)), code, `${place}: `, words);
    });
  }

  it('says what is wrong with a path that leads to no file', () => {
    const folder = dirname(save('present.xml', XML));
    expectRefusal(() => load(`${folder}/absent.xml`), 'STACK_NOT_FOUND', 'no file at', 'absent.xml');
    expectRefusal(() => load(folder), 'STACK_NOT_FOUND', 'not a regular file');
    expectRefusal(() => load('classpath://tcp.xml'), 'STACK_NOT_FOUND', 'local files only');
  });

  it('finds a ready stack by its name, and suggests one for a slip', () => {
    expect(describeStack('raft').entries.map(({ name }) => name)).to.include('RAFT');
    expectRefusal(() => load('rafft'), 'STACK_NOT_FOUND', 'Did you mean raft?');
  });
});
