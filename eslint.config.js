import { builtinModules } from 'node:module';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import { layout } from './lint/layout.js';
import { noCycle } from './lint/no-cycle.js';

// The simulator replays a run from its seed only if time, chance and IO all come from the Env.
const USE_ENV = 'Take time, randomness, IO and logging from the Env, so that the simulator can replay them.';

const USE_REAL_TIME = "Import this from lib/util/real-time.ts, or a user's fake timers will stop the member.";

const FAKED_GLOBALS = [
  ...['setTimeout', 'setInterval', 'setImmediate', 'clearTimeout', 'clearInterval', 'clearImmediate'],
  ...['queueMicrotask', 'performance'],
];

const AMBIENT_GLOBALS = [
  ...FAKED_GLOBALS,
  ...['process', 'Date', 'crypto', 'fetch', 'console', 'require', 'global', 'globalThis'],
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
  { name: 'pino' },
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
    files: ['**/*.{ts,cts}'],
    extends: [tseslint.configs.recommended],
    rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
  {
    files: ['{lib,protocols}/**/*.{ts,cts}'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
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
  { files: ['**/*.cts'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.mocha },
    // Chai asserts by reading a property, as in `expect(ready).to.be.true`.
    rules: { '@typescript-eslint/no-unused-expressions': 'off' },
  },
  {
    files: ['{lib,protocols,examples}/**'],
    plugins: { quorate: { rules: { layout, 'no-cycle': noCycle } } },
    rules: { 'quorate/layout': 'error', 'quorate/no-cycle': 'error' },
  },
  {
    files: ['lib/{util,runtime,simulation}/**'],
    rules: {
      'no-restricted-globals': ['error', ...FAKED_GLOBALS.map((name) => ({ name, message: USE_REAL_TIME }))],
      'no-restricted-properties': [
        'error',
        { object: 'process', property: 'nextTick', message: USE_REAL_TIME },
        { object: 'Date', property: 'now', message: USE_REAL_TIME },
      ],
    },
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
