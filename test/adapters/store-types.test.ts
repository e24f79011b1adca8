import { join } from 'node:path';
import { expect } from 'chai';
import { typeErrorsOf } from '../support/types.js';

describe('the types of the stores', () => {
  it("fit each host package's own", () => {
    expect(typeErrorsOf(join(import.meta.dirname, 'typed-stores.ts'))).to.equal('');
  });
});
