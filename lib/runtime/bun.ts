import { isIP } from 'node:net';
import { isLoopback } from '../core/address.js';
import type { DatabaseUrl } from '../core/database-url.js';
import type { Disk } from '../core/disk.js';
import type { Memory, Network } from '../core/env.js';
import { QuorateError } from '../core/errors.js';
import { descriptorsLacking } from './descriptors.js';

/* Where Bun's version of Node's modules differs in ways that matter. docs/reference/runtimes.md has the effects. */

declare const Bun: { gc(isSynchronous: boolean): void };

export const IS_BUN = 'bun' in process.versions;

const refusal = (message: string): QuorateError => new QuorateError('BAD_OPTION', message);

/** Bun cannot begin TLS on a socket that it has accepted, and its own TLS server admits clients with no certificate. */
export const refuseTlsOnBun: NonNullable<Network['checkTls']> = (credential, end) => {
  if (!IS_BUN) return;
  if (credential === 'secret') {
    throw refusal(
      'A secret does not work on Bun, whose TLS has no pre-shared keys. Run this process on Node.js. ' +
        'Members on loopback need no secret, and a client on Bun can use a certificate.',
    );
  }
  if (end === 'listener') {
    throw refusal(
      "A member cannot listen with TLS on Bun, which does not check its peers' certificates as Node.js does. " +
        'Run the members on Node.js. A client on Bun can reach them with a certificate.',
    );
  }
};

/** Bun checks a certificate's name only against `servername`, which the drivers never set to an IP address. */
export function refuseUncheckedDatabaseOnBun({ sslMode, servers }: DatabaseUrl): void {
  if (!IS_BUN || sslMode !== 'verify-full' || !servers.some(({ host }) => isIP(host))) return;
  throw refusal(
    "Bun cannot check a database's certificate against an IP address. Give the database's host name, or run on Node.js.",
  );
}

/** A lock that failed to keep a second process out would damage the log. */
export const refuseLockOnBun: Disk['tryLock'] = () =>
  Promise.reject(
    refusal(
      'A data directory does not work on Bun, which cannot lock it safely. ' +
        'Run the members that have a data_dir on Node.js. A client on Bun can reach them.',
    ),
  );

/**
 * A refusal is proof that no member is there. But Bun reports every failure to connect as one, even a missing route or
 * a lack of descriptors.
 */
export const isRefusalDoubtful = (host: string): boolean =>
  IS_BUN && (!(isLoopback(host) || host === 'localhost') || descriptorsLacking(1) > 0);

/** Bun's heap has no limit of its own, and node:v8 makes one up from the memory that is in use. */
export function bunMemory(totalLimit: () => number): Memory {
  const heapUsed = (): number => process.memoryUsage().heapUsed;
  return {
    heapLimit: totalLimit,
    totalLimit,
    heapUsed,
    collectGarbage: () => Bun.gc(true),
    collectSoon(done) {
      Bun.gc(true);
      done(heapUsed());
    },
  };
}
