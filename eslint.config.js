import { builtinModules } from 'node:module';
import path from 'node:path';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const ROOT = import.meta.dirname;
const COMPOSITION_ROOT = ['lib/index.ts', 'lib/built-in.ts'];
const OPEN_TO_PROTOCOLS = ['lib/core', 'lib/wire', 'lib/storage', 'lib/consensus'];

const inside = (folder, file) => file.startsWith(`${folder}/`);
const isOurPackage = (specifier) => specifier === 'quorate' || inside('quorate', specifier);

/** Why `file` may not import `specifier`, if it may not. Paths are from the project's root. */
function layoutViolation(file, specifier) {
  const relative = specifier.startsWith('.');
  const target = relative ? path.posix.join(path.posix.dirname(file), specifier) : specifier;

  if (inside('examples', file)) {
    const allowed = relative
      ? inside('examples', target)
      : isOurPackage(target) || target.startsWith('node:');
    return allowed ? undefined : "An example imports only 'quorate', node: modules and other examples.";
  }
  if (!relative && !isOurPackage(target)) return undefined;

  if (inside('lib/core', file)) {
    return inside('lib/core', target) ? undefined : 'lib/core imports nothing else of ours.';
  }
  if (inside('protocols', file)) {
    const folders = [file.split('/', 2).join('/'), ...OPEN_TO_PROTOCOLS];
    if (folders.some((folder) => inside(folder, target))) return undefined;
    return `A layer imports only from ${folders.join(', ')}. Reach another role through a service.`;
  }
  if (inside('protocols', target) && !COMPOSITION_ROOT.includes(file)) {
    return `Only ${COMPOSITION_ROOT.join(' and ')} import protocols/. Use a service interface from lib/core.`;
  }
  return undefined;
}

/** Unlike the patterns of `no-restricted-imports`, this resolves a path, so it holds at any folder depth. */
const layout = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const file = path.relative(ROOT, context.filename).replaceAll(path.sep, '/');
    return {
      'ImportDeclaration, ImportExpression, TSImportType, ExportAllDeclaration, ExportNamedDeclaration'({
        source,
      }) {
        const message = typeof source?.value === 'string' && layoutViolation(file, source.value);
        if (message) context.report({ node: source, message });
      },
    };
  },
};

// The simulator replays a run from its seed only if time, chance and IO all come from the Env.
const USE_ENV = 'Take time, randomness, IO and logging from the Env, so that the simulator can replay them.';

const AMBIENT_GLOBALS = [
  ...['setTimeout', 'setInterval', 'setImmediate', 'clearTimeout', 'clearInterval', 'clearImmediate'],
  ...['queueMicrotask', 'process', 'Date', 'performance', 'crypto', 'fetch', 'console', 'require'],
  ...['global', 'globalThis'],
];

const PURE_MODULES = ['assert', 'assert/strict', 'buffer', 'path', 'path/posix', 'util', 'zlib'];

/** The pure functions of modules that otherwise do IO or draw random numbers. */
const PURE_EXPORTS = {
  net: ['isIP', 'isIPv4', 'isIPv6', 'BlockList', 'SocketAddress'],
  crypto: [
    'createHash',
    'createHmac',
    'hash',
    'hkdfSync',
    'timingSafeEqual',
    'createCipheriv',
    'createDecipheriv',
  ],
};

const IMPURE_IMPORTS = [
  ...builtinModules
    .filter((name) => !PURE_MODULES.includes(name))
    .flatMap((name) => {
      const pure = name in PURE_EXPORTS ? { allowImportNames: PURE_EXPORTS[name] } : {};
      return [name, `node:${name}`].map((spelling) => ({ name: spelling, ...pure }));
    }),
  ...['pino', 'fs-native-extensions'].map((name) => ({ name })),
].map((restriction) => ({ ...restriction, allowTypeImports: true, message: USE_ENV }));

const AMBIENT_SYNTAX = [
  { selector: 'ImportExpression', message: 'A dynamic import is IO. Import statically.' },
];

const OPEN_OR_CLOSE =
  ':matches(MethodDefinition, Property, PropertyDefinition, FunctionDeclaration, VariableDeclarator)' +
  ':matches([key.name=/^(open|close)$/], [id.name=/^(open|close)$/])';

const AWAITING = {
  selector:
    ':matches(:function[async=true], AwaitExpression, ForOfStatement[await=true], VariableDeclaration[kind="await using"])' +
    `:not(${OPEN_OR_CLOSE}, ${OPEN_OR_CLOSE} *)`,
  message:
    'A handler runs to its end, so that what it checked is still true when it acts. Only open and close may wait.',
};

export default defineConfig(
  globalIgnores(['dist']),
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { eqeqeq: 'error' } },
  {
    files: ['**/*.ts'],
    extends: [tseslint.configs.recommended],
    rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
  {
    files: ['{lib,protocols}/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: ROOT } },
    rules: {
      // `return step()` ends a handler in one line, and reads well.
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/no-unnecessary-condition': [
        'error',
        { allowConstantLoopConditions: 'only-allowed-literals' },
      ],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowAny: false, allowNullish: false }],
    },
  },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.mocha },
    // Chai asserts by reading a property, as in `expect(ready).to.be.true`.
    rules: { '@typescript-eslint/no-unused-expressions': 'off' },
  },
  {
    files: ['{lib,protocols,examples}/**'],
    plugins: { quorate: { rules: { layout } } },
    rules: { 'quorate/layout': 'error' },
  },
  {
    files: ['protocols/**', 'lib/{consensus,storage}/**'],
    rules: {
      'no-restricted-globals': ['error', ...AMBIENT_GLOBALS.map((name) => ({ name, message: USE_ENV }))],
      'no-restricted-properties': [
        'error',
        { object: 'Math', property: 'random', message: USE_ENV },
        { object: 'AbortSignal', property: 'timeout', message: USE_ENV },
      ],
      'no-restricted-imports': ['error', { paths: IMPURE_IMPORTS }],
      'no-restricted-syntax': ['error', ...AMBIENT_SYNTAX],
    },
  },
  {
    files: ['protocols/**', 'lib/consensus/**'],
    rules: { 'no-restricted-syntax': ['error', ...AMBIENT_SYNTAX, AWAITING] },
  },
);
