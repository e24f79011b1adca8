import ts from 'typescript';

/** The compiler's errors for a user's strict program, which imports the built package. */
export function typeErrorsOf(file) {
  const program = ts.createProgram([file], {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2022,
  });
  return ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), ts.createCompilerHost({}));
}
