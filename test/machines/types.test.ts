import { join } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';

describe('the types of submit and query', () => {
  it('give each command its own result, as the built package declares them', () => {
    const program = ts.createProgram([join(import.meta.dirname, 'typed-program.ts')], {
      strict: true,
      noEmit: true,
      skipLibCheck: true,
      module: ts.ModuleKind.NodeNext,
      target: ts.ScriptTarget.ES2022,
    });
    const errors = ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), ts.createCompilerHost({}));
    expect(errors).to.equal('');
  });
});
