import { join } from 'node:path';
import { expect } from 'chai';
import { typeErrorsOf } from '../support/types.js';

describe('the types of submit and query', () => {
  it('give each command its own result, as the built package declares them', () => {
    expect(typeErrorsOf(join(import.meta.dirname, 'typed-program.ts'))).to.equal('');
  });
});
