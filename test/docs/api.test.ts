import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect } from 'chai';
import { formatted } from '../generated.js';
import { ROOT } from '../support/processes.js';
import { API_FOLDER, apiReference } from './api-pages.js';

describe('the API reference', () => {
  let reference;

  before(async () => {
    reference = await apiReference();
  });

  it('has a doc comment for every public name, and a place for every type that a signature uses', () => {
    expect(reference.problems.length, `\n${reference.problems.join('\n')}\n`).to.equal(0);
  });

  it('matches the declarations (if not, run `npm run generate`)', async () => {
    const pages = await formatted(reference.files);
    expect(readdirSync(join(ROOT, API_FOLDER))).to.have.members(pages.map(([path]) => basename(path)));
    for (const [path, text] of pages) expect(readFileSync(path, 'utf8'), path).to.equal(text);
  });
});
