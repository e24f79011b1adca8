import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/**
 * What synchronous code needs in some programs only, each loaded by the first call. For a CommonJS package
 * this is also cheaper than `import`, which makes Node scan the source for the names that it exports.
 */
export const packages = {
  /** The entry point without Avro's RPC, container files and IDL. */
  avsc: () => require('avsc/etc/browser/avsc-types') as Pick<typeof import('avsc'), 'Type'>,
  dgram: () => require('node:dgram') as typeof import('node:dgram'),
  dotProperties: () => require('dot-properties') as typeof import('dot-properties'),
  jsoncParser: () => require('jsonc-parser') as typeof import('jsonc-parser'),
  levenshtein: () => require('fastest-levenshtein') as typeof import('fastest-levenshtein'),
  nativeLocks: () => require('fs-native-extensions') as { tryLock(descriptor: number): boolean },
  pino: () => require('pino') as typeof import('pino'),
  saxes: () => require('saxes') as typeof import('saxes'),
  workerThreads: () => require('node:worker_threads') as typeof import('node:worker_threads'),
  tls: () => require('node:tls') as typeof import('node:tls'),
};
