import path from 'node:path';

export const ROOT = path.dirname(import.meta.dirname);

/** The source file that a relative specifier names. Any other specifier is returned as it is. Paths are from the root. */
export const resolve = (file, specifier) =>
  specifier.startsWith('.')
    ? path.posix.join(path.posix.dirname(file), specifier).replace(/\.(c?)js$/, '.$1ts')
    : specifier;

/** A rule that asks `violation(file, specifier)` about every import, of types too, and reports what that returns. */
export const importRule = (violation) => ({
  meta: { type: 'problem', schema: [] },
  create(context) {
    const file = path.relative(ROOT, context.filename).replaceAll(path.sep, '/');
    return {
      'ImportDeclaration, ImportExpression, TSImportType, ExportAllDeclaration, ExportNamedDeclaration'({
        source,
      }) {
        const message = typeof source?.value === 'string' && violation(file, source.value);
        if (message) context.report({ node: source, message });
      },
    };
  },
});
