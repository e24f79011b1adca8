import { importRule, resolve } from './imports.js';

const COMPOSITION_ROOT = 'the composition root';

/** Each imports only from those before it. */
const ORDER = [
  'lib/util',
  'lib/core',
  'lib/wire',
  'lib/runtime',
  'lib/storage',
  'lib/config',
  'lib/consensus',
  'protocols',
  'lib/stack',
  'lib/machines',
  'lib/channel',
  'lib/client',
  'lib/blocks',
  'lib/admin',
  'lib/objects',
  COMPOSITION_ROOT,
  'lib/zookeeper',
  'lib/adapters',
  'lib/simulation',
  'lib/cli',
];

/** Layers do no IO, and are given their options. */
const CLOSED_TO_LAYERS = ['lib/runtime', 'lib/config'];

const isInside = (folder, file) => file.startsWith(`${folder}/`);
const isOurPackage = (specifier) => specifier === 'quorate' || isInside('quorate', specifier);
const partOf = (file) =>
  /^lib\/[^/]+$/.test(file) ? COMPOSITION_ROOT : ORDER.find((folder) => isInside(folder, file));
const roleOf = (file) => file.split('/')[1];

/** The example of the adapters also needs their host packages. */
const WEB_CHAT_PACKAGES = ['bullmq', 'express', 'express-rate-limit', 'express-session', 'socket.io'];

function exampleViolation(file, specifier, target) {
  if (isInside('examples/web-chat', file) && WEB_CHAT_PACKAGES.includes(specifier)) return undefined;
  const isAllowed = specifier.startsWith('.')
    ? isInside('examples', target)
    : isOurPackage(target) || target.startsWith('node:');
  return isAllowed ? undefined : "An example imports only 'quorate', node: modules and other examples.";
}

function violation(file, specifier) {
  const target = resolve(file, specifier);
  if (isInside('examples', file)) return exampleViolation(file, specifier, target);
  if (isOurPackage(specifier)) return 'The source imports its own files by their relative paths.';
  if (!specifier.startsWith('.') || isInside('stacks', target)) return undefined;

  const [from, to] = [partOf(file), partOf(target)];
  if (!from || !to) return `${from ? target : file} is in no known folder. Add its folder to lint/layout.js.`;
  if (ORDER.indexOf(to) > ORDER.indexOf(from))
    return `${from} may not import ${to}, which comes later in the order of lint/layout.js.`;
  if (to === 'protocols' && from === 'protocols')
    return roleOf(file) === roleOf(target)
      ? undefined
      : 'A layer reaches another role only through a service.';
  if (to === 'protocols' && from !== COMPOSITION_ROOT)
    return 'Only the files directly in lib/ import protocols/. Use a service from lib/core/services.';
  if (['protocols', 'lib/consensus'].includes(from) && CLOSED_TO_LAYERS.includes(to))
    return `A layer may not import ${to}. It gets the world from its Env, and its settings as options.`;
  return undefined;
}

/** Holds the order of the folders. Unlike the patterns of `no-restricted-imports`, it works at any depth. */
export const layout = importRule(violation);
