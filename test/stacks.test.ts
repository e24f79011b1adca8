import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { builtIns } from '../lib/built-in.js';
import { loadStack, stackToJson } from '../lib/config/index.js';
import { PLACEHOLDER_ONLY } from '../lib/config/properties.js';
import { READY_STACKS } from '../lib/config/ready-stacks.js';
import { generatedFiles } from './generated.js';
import { ROOT } from './support/processes.js';

describe('the ready stacks', () => {
  const filled = {
    bind_addr: '::1',
    bind_port: 1,
    external_addr: 'x',
    external_port: 2,
    allow_insecure: true,
    hosts: 'h:3',
    members: 'M',
    data_dir: 'd',
  };
  const load = (file, properties) => {
    const { layers, knownProperties } = loadStack(join(ROOT, 'stacks', file), {
      definitions: builtIns.layers,
      properties,
      environment: {},
    });
    return [stackToJson(layers), knownProperties.toSorted()];
  };

  for (const file of readdirSync(join(ROOT, 'stacks')).filter((name) => name.endsWith('.xml'))) {
    it(`${file} and its JSON twin are the same stack`, () => {
      for (const properties of [{}, filled])
        expect(load(file.replace('.xml', '.json'), properties)).to.eql(load(file, properties));
    });
  }

  it('can each be opened by name', () => {
    const files = readdirSync(join(ROOT, 'stacks')).filter((name) => name.endsWith('.xml'));
    expect([...READY_STACKS.keys()].map((name) => `${name}.xml`)).to.have.members(files);
    for (const [name, stack] of READY_STACKS)
      expect(stack).to.eql(JSON.parse(readFileSync(join(ROOT, 'stacks', `${name}.json`), 'utf8')));
  });

  it('have no placeholder whose property would set an option of another stack', () => {
    const names = new Set([...READY_STACKS.keys()].flatMap((name) => load(`${name}.json`, {})[1]));
    const security = ['allow_insecure', 'secret', 'tls_cert', 'tls_key', 'tls_ca', 'QUORATE_SECRET'];
    expect([...names]).to.have.members([...PLACEHOLDER_ONLY, ...security, 'discovery', 'QUORATE_DISCOVERY']);
  });
});

describe('the generated files', () => {
  it('match the declarations (if not, run `npm run generate`)', async () => {
    for (const [path, text] of await generatedFiles())
      expect(readFileSync(path, 'utf8'), path).to.equal(text);
  });
});
