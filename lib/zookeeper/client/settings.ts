import { checkKeys, flagOf } from '../../core/arguments.js';
import { checkWaitOptions, WAIT_KEYS, type WaitOptions } from '../../core/wait-options.js';
import { parseAddress, type Address } from '../../core/address.js';
import type { Env, Logger, TlsOptions } from '../../core/env.js';
import { checkText, describeValue } from '../../core/names.js';
import { realEnv } from '../../runtime/env.js';
import { DEFAULT_MAX_FRAME_BYTES } from '../protocol/codes.js';
import { pathProblem } from '../protocol/paths.js';
import { badArgument, integerOf, listOf } from './arguments.js';
import { Chroot } from './chroot.js';
import type { SessionKey } from './types.js';

/** The arguments of one `addAuth`. */
export interface Credential {
  /** The authentication scheme, such as `digest`. */
  readonly scheme: string;
  /** What the scheme takes. For `digest` it is `user:password`. */
  readonly auth: string | Uint8Array;
}

/** A login by SASL DIGEST-MD5. */
export interface SaslLogin {
  /** A user in the servers' JAAS file. */
  readonly user: string;
  /** That user's password. */
  readonly password: string;
}

/** `timeout` and `signal` bound the wait for the first connection. Times are in milliseconds. */
export interface ClientOptions extends WaitOptions {
  /** The session timeout to ask for, which servers clamp. A lower one frees a dead client's nodes sooner, but survives only shorter outages. 30 s by default. */
  readonly sessionTimeout?: number | undefined;
  /** The `timeout` of a call that gives none, and of `connect`. 30 s by default. */
  readonly callTimeout?: number | undefined;
  /** Credentials to present on each connection, as by `addAuth`, before any call is sent. */
  readonly auth?: readonly Credential[] | undefined;
  /** Logs in by DIGEST-MD5 on each connection. */
  readonly sasl?: SaslLogin | undefined;
  /** Connects by TLS. `{}` trusts the public certificate authorities. */
  readonly tls?: Omit<TlsOptions, 'clientAuth'> | undefined;
  /** Accepts a server that has no quorum, until a writable one is found. */
  readonly allowReadOnly?: boolean | undefined;
  /** Takes over that session in place of starting one. */
  readonly session?: SessionKey | undefined;
  /** The servers' `jute.maxbuffer`. They would answer a larger request by hanging up. */
  readonly maxRequestBytes?: number | undefined;
  /** A larger reply ends the connection. 64 MiB by default. */
  readonly maxReplyBytes?: number | undefined;
  /** What unanswered calls may hold, before more fail with `OVERLOADED`. 128 MiB by default. */
  readonly maxPendingBytes?: number | undefined;
  /** A pino logger. The default writes warnings and errors to stderr. */
  readonly logger?: Logger | undefined;
  /** Clock, randomness and network. The simulator passes its own. */
  readonly env?: Env | undefined;
}

const KEYS = [
  ...WAIT_KEYS,
  ...['sessionTimeout', 'callTimeout', 'auth', 'sasl', 'tls', 'allowReadOnly', 'session'],
  ...['maxRequestBytes', 'maxReplyBytes', 'maxPendingBytes', 'logger', 'env'],
];
const TLS_KEYS = ['key', 'passphrase', 'cert', 'ca', 'servername', 'minVersion', 'maxVersion', 'ciphers'];
const DEFAULT_PORT = 2181;
const DEFAULT_TIMEOUT_MS = 30_000;
const MIB = 2 ** 20;

export function parseConnectString(text: string): { servers: Address[]; chroot: Chroot } {
  checkText('The connect string', text);
  const slash = text.includes('/') ? text.indexOf('/') : text.length;
  const servers = text
    .slice(0, slash)
    .split(',')
    .map((entry) => {
      const server = parseAddress(entry.trim()) ?? parseAddress(`${entry.trim()}:${DEFAULT_PORT}`);
      if (server) return server;
      throw badArgument(
        `${describeValue(entry)} is not a server's address. Write host:port,host:port/chroot, with IPv6 in brackets.`,
      );
    });
  const root = text.slice(slash) || '/';
  const problem = pathProblem(root);
  if (problem) throw badArgument(`The chroot ${describeValue(root)} ${problem}.`);
  return { servers, chroot: new Chroot(root) };
}

export type Settings = Readonly<ReturnType<typeof settingsOf>>;

export function settingsOf(connectString: string, options: ClientOptions) {
  checkWaitOptions('connect', options, KEYS);
  const { sasl, tls, session, callTimeout = DEFAULT_TIMEOUT_MS } = options;
  if (tls !== undefined) checkKeys('tls', tls, TLS_KEYS);
  if (sasl !== undefined) {
    checkKeys('sasl', sasl, ['user', 'password']);
    // The message must not show the value.
    if (typeof sasl.user !== 'string' || typeof sasl.password !== 'string')
      throw badArgument('sasl needs a user and a password, both strings.');
  }
  if (session !== undefined && !(typeof session.id === 'bigint' && Buffer.isBuffer(session.password)))
    throw badArgument('session needs an id (a bigint) and a password (a Buffer), as `client.session` has.');
  const env = options.env ?? realEnv(options.logger);
  return {
    ...parseConnectString(connectString),
    env,
    log: options.logger ?? env.log,
    sasl,
    tls,
    session,
    auth: listOf('auth', options.auth ?? []),
    allowReadOnly: flagOf('allowReadOnly', options.allowReadOnly) ?? false,
    sessionTimeoutMs: integerOf('sessionTimeout', options.sessionTimeout ?? DEFAULT_TIMEOUT_MS, 1),
    callTimeoutMs: callTimeout === Infinity ? Infinity : integerOf('callTimeout', callTimeout, 1),
    maxRequestBytes: integerOf('maxRequestBytes', options.maxRequestBytes ?? DEFAULT_MAX_FRAME_BYTES, 1024),
    maxReplyBytes: integerOf('maxReplyBytes', options.maxReplyBytes ?? 64 * MIB, 1024),
    maxPendingBytes: integerOf('maxPendingBytes', options.maxPendingBytes ?? 128 * MIB, 1024),
  };
}
