/*
 * The parsers of stack files, loaded on first use. A static import would cost every member about 8 MiB, although ready
 * stacks and stack objects need no parser. `import()` would make a simulated member wait for real IO. So this file is
 * CommonJS, for the sake of `require`.
 */

export = {
  saxes: () => require('saxes') as typeof import('saxes'),
  // Node can load only its UMD build, and bundlers only its ES module. "imports" in package.json gives each its own.
  jsonc: () => require('#jsonc-parser') as typeof import('jsonc-parser'),
};
