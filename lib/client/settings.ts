import { parseAddress, type Address } from '../core/address.js';
import { checkKeys, refuseArgument } from '../core/arguments.js';
import type { Env, Logger } from '../core/env.js';
import { checkName, describeValue } from '../core/names.js';
import { parseSecrets, SECRET_VARIABLE, SECRETS_EXPECTED } from '../core/secret.js';
import { SESSION_DEFAULTS } from '../core/services/replication.js';
import { checkWaitOptions, WAIT_KEYS, type WaitOptions } from '../core/wait-options.js';
import { listItems } from '../util/list-items.js';
import type { CredentialOptions } from '../wire/caller-credentials.js';

/** The options of `Client.connect`. Its `timeout` is 10 s by default. */
export interface ClientOptions extends WaitOptions {
  /** Members of any other cluster are refused. The default is the cluster of the first member that serves. */
  readonly cluster?: string | undefined;
  /** The members' secret, or several to try. The default is the environment variable `QUORATE_SECRET`. */
  readonly secret?: string | readonly string[] | undefined;
  /** The paths of PEM files, for a cluster with mutual TLS. They are read again every 10 s. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly ca: string } | undefined;
  /** What elections call this client. The default is random. */
  readonly name?: string | undefined;
  /** The leader ends this client's session after so many milliseconds of silence. The default is 10 s, and the least 1 s. */
  readonly sessionTimeout?: number | undefined;
  /** A pino logger. The default writes warnings and errors to stderr. */
  readonly logger?: Logger | undefined;
  /** Clock, randomness and network. The simulator passes its own. */
  readonly env?: Env | undefined;
}

export interface ClientSettings {
  readonly addresses: readonly Address[];
  readonly credentials: CredentialOptions;
  readonly sessionTimeoutMs: number;
}

const KEYS = ['cluster', 'secret', 'tls', 'name', 'sessionTimeout', 'logger', 'env', ...WAIT_KEYS];
const LONGEST_SESSION_MS = 2 ** 31 - 1;

const isTexts = (value: unknown): value is string | readonly string[] =>
  [value].flat().every((item) => typeof item === 'string');

function addressesOf(given: unknown): Address[] {
  const addresses = isTexts(given) ? listItems(given).map(parseAddress) : [];
  if (addresses.length > 0 && addresses.every((address) => address !== undefined)) return addresses;
  return refuseArgument(
    `Client.connect takes the addresses of members first, such as 'db1:7800,db2:7800', not ${describeValue(given)}.`,
  );
}

function credentialOptionsOf({ tls, secret, env }: ClientOptions): CredentialOptions {
  if (tls !== undefined) {
    checkKeys('"tls"', tls, ['cert', 'key', 'ca']);
    const { cert, key, ca } = tls;
    // The error of a file that cannot be read shows its path, which must not be a private key.
    if ([cert, key, ca].every((path: unknown) => typeof path === 'string' && /^[^\n]+$/.test(path)))
      return { tls_cert: cert, tls_key: key, tls_ca: ca };
    refuseArgument('"tls" takes the paths of three PEM files: cert, key and ca.');
  }
  // A simulated run must not depend on the machine that runs it.
  const given: unknown = secret ?? (env ? '' : (process.env[SECRET_VARIABLE] ?? ''));
  if (given === '') return {};
  const secrets = isTexts(given) ? parseSecrets(given) : undefined;
  return secrets
    ? { secret: secrets }
    : refuseArgument(`${secret ? '"secret"' : SECRET_VARIABLE} is not ${SECRETS_EXPECTED}.`);
}

/** Checks the arguments of `Client.connect`. */
export function settingsOf(addresses: unknown, options: ClientOptions): ClientSettings {
  checkWaitOptions('Client.connect', options, KEYS);
  const { cluster, name, logger, sessionTimeout = SESSION_DEFAULTS.timeoutMs } = options;
  if (cluster !== undefined) checkName('The name of a cluster', cluster);
  if (name !== undefined) checkName('The name of a client', name);
  if (logger && typeof (logger as Partial<Logger>).child !== 'function')
    refuseArgument('"logger" must be a pino logger, such as pino().');
  if (!Number.isInteger(sessionTimeout) || sessionTimeout < 1000 || sessionTimeout > LONGEST_SESSION_MS)
    refuseArgument(
      `"sessionTimeout" must be whole milliseconds, from 1000 to ${LONGEST_SESSION_MS}, not ${describeValue(sessionTimeout)}.`,
    );
  return {
    addresses: addressesOf(addresses),
    credentials: credentialOptionsOf(options),
    sessionTimeoutMs: sessionTimeout,
  };
}
