/*
 * Import this before any CommonJS package that requires a module of Node's. When esbuild bundles such a package into an
 * ES module, it passes those calls to a global `require`, and throws if there is none. Anywhere else this does nothing.
 */

try {
  require('node:os');
} catch {
  const main = process.getBuiltinModule('node:path').resolve(process.argv[1] ?? 'main.js');
  const value = process.getBuiltinModule('node:module').createRequire(main);
  Object.defineProperty(globalThis, 'require', { value, writable: true, configurable: true });
}
