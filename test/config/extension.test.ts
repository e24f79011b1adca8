import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { builtIns } from '../../lib/built-in.js';
import { stackToJson } from '../../lib/config/index.js';
import { Channel } from '../../lib/index.js';
import { expectRefusal, layer, load, scratchFiles } from './fixtures.js';

const ROOT = join(import.meta.dirname, '../..');
const definitions = [...builtIns.layers, layer({ name: 'ONE' }), layer({ name: 'TWO' })];
const resolved = (stack, properties = {}) =>
  stackToJson(load(stack, { definitions, properties }).layers).protocols;
const namesOf = (stack) =>
  resolved(stack)
    .map(({ protocol }) => protocol)
    .join(' ');
const local = (...protocols) => ({ extends: 'local', protocols });

describe('a stack that extends another', () => {
  const save = scratchFiles();

  it('is the same in XML, in JSON and as an object', () => {
    const object = {
      extends: 'elastic',
      protocols: [
        { protocol: 'REPLICA', session_timeout: '3s' },
        { protocol: 'ONE', above: 'FRAG' },
      ],
    };
    const xml = '<config extends="elastic"><REPLICA session_timeout="3s"/><ONE above="FRAG"/></config>';
    const expected = resolved('elastic', { session_timeout: '3s' });
    expected.splice(expected.findIndex(({ protocol }) => protocol === 'FRAG') + 1, 0, { protocol: 'ONE' });
    for (const stack of [object, save('a.json', JSON.stringify(object)), save('a.xml', xml)])
      expect(resolved(stack)).to.eql(expected);
  });

  it('puts a way of finding members where it is used, and refuses one that is not', () => {
    const withFilePing = (position) => ({
      extends: 'elastic',
      protocols: [{ protocol: 'FILE_PING', location: 'members', ...position }],
    });
    expect(namesOf(withFilePing({}))).to.include('TCPPING FILE_PING MERGE');
    expectRefusal(() => namesOf(withFilePing({ above: 'REPLICA' })), 'BAD_STACK', 'directly above TCPPING');
  });

  it('refuses a second transport, and a second consensus layer', () => {
    for (const added of [
      { protocol: 'UDP' },
      { protocol: 'UDP', above: 'REPLICA' },
      { protocol: 'ZAB', members: 'A' },
    ])
      expectRefusal(
        () => namesOf({ extends: 'raft', protocols: [added] }),
        'BAD_STACK',
        'write a whole stack',
      );
  });

  it('takes the URL of its base', () => {
    const base = pathToFileURL(save('base.xml', '<config extends="local"><ONE/></config>'));
    expect(namesOf({ extends: base, protocols: [] })).to.match(/REPLICA ONE$/);
  });

  it('keeps the options and placeholders that it does not set, and unsets with null', () => {
    const stack = { extends: 'elastic', protocols: [{ protocol: 'RAFT', max_log_size: null }] };
    const raft = (protocols) => protocols.find(({ protocol }) => protocol === 'RAFT');
    expect(raft(resolved(stack, { learner: true }))).to.include({
      storage: 'memory',
      learner: true,
      max_log_size: raft(resolved('local')).max_log_size,
    });
  });

  it('adds layers on top, above or below another, in the order written', () => {
    const adding = (position) =>
      namesOf(local({ protocol: 'ONE', ...position }, { protocol: 'TWO', ...position }));
    expect(adding({})).to.match(/REPLICA ONE TWO$/);
    expect(adding({ above: 'GMS' })).to.include('GMS ONE TWO FRAG');
    expect(adding({ below: 'GMS' })).to.include('UNICAST ONE TWO GMS');
  });

  it('places all the layers of an include together', () => {
    const file = save('pair.xml', '<config><ONE/><TWO/></config>');
    expect(namesOf(local({ protocol: 'include', file, above: 'GMS' }))).to.include('GMS ONE TWO FRAG');
  });

  it('may extend a file beside it, a JGroups file, or what a property names', () => {
    save('base.xml', '<config extends="local"><ONE/></config>');
    expect(namesOf(save('top.xml', '<config extends="base.xml"><TWO below="ONE"/></config>'))).to.match(
      /TWO ONE$/,
    );
    const jgroups = save('jgroups.xml', '<config><TCP/><TCPPING/><pbcast.GMS/></config>');
    const stack = { extends: '${base}', protocols: [{ protocol: 'pbcast.GMS', join_timeout: 1234 }] };
    expect(
      resolved(stack, { base: jgroups }).find(({ protocol }) => protocol === 'GMS').join_timeout,
    ).to.equal(1234);
  });

  for (const [stack, code, words] of [
    [{ extends: 'elastc', protocols: [] }, 'STACK_NOT_FOUND', 'Did you mean elastic?'],
    [{ extends: 'absent.xml', protocols: [] }, 'STACK_NOT_FOUND', 'Cannot extend absent.xml'],
    [{ extends: 7, protocols: [] }, 'BAD_STACK', 'names no stack'],
    [local({ protocol: 'ONE', above: 'FRAGG' }), 'BAD_STACK', 'Did you mean FRAG?'],
    [local({ protocol: 'ONE', above: 'GMS', below: 'FRAG' }), 'BAD_STACK', 'both "above" and "below"'],
    [local({ protocol: 'FRAG', above: 'RAFT' }), 'BAD_STACK', 'cannot be moved'],
    [local({ protocol: 'RAFT' }, { protocol: 'RAFT' }), 'BAD_STACK', 'already in the stack'],
    [local({ protocol: 'REPLCA' }), 'UNKNOWN_LAYER', 'Did you mean REPLICA?'],
    [
      local({ protocol: 'REPLICA', session_timeout: 'x' }),
      'BAD_OPTION',
      'stack object, protocols[0]: REPLICA',
    ],
    [local({ protocol: 'SEQUENCER', below: 'GMS' }), 'MISSING_SERVICE', 'SEQUENCER needs the membership'],
    [{ protocols: [{ protocol: 'ONE', above: 'FRAG' }] }, 'UNKNOWN_OPTION', 'a stack that has "extends"'],
  ]) {
    it(`is refused with: ${words}`, () => expectRefusal(() => resolved(stack), code, words));
  }

  it('may not extend itself', () => {
    const file = save('loop.xml', '<config extends="loop.xml"/>');
    expectRefusal(() => resolved(file), 'BAD_STACK', 'loop.xml:1', 'extends itself');
  });
});

describe('a layer that is passed in `layers`', () => {
  it('must be named by the stack', async () => {
    const error = await Channel.open('local', { layers: [layer({ name: 'ONE' })] }).catch((error) => error);
    expect(error.code).to.equal('BAD_ARGUMENT');
    expect(error.message).to.include("{ extends: 'local', protocols: [{ protocol: 'ONE' }] }");
  });

  it('runs as the guide shows', async () => {
    const guide = readFileSync(join(ROOT, 'docs/guides/custom-layers.md'), 'utf8');
    const [, program, output] = /```js\n(.*?)```.*?```text\n(.*?)```/s.exec(guide);
    const words = ['--input-type=module', '--eval', program];
    const { stdout } = await promisify(execFile)(process.execPath, words, { cwd: ROOT, timeout: 30_000 });
    expect(stdout).to.equal(output);
  });
});
