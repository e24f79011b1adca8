import { readFile } from 'node:fs/promises';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { DEFAULT_PORTS, formatAddress, parseAddress, type Address } from '../../core/address.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { option } from '../../core/options.js';
import { SECRET_VARIABLE } from '../../core/secret.js';
import type { CallSettings } from '../../admin/client/call.js';
import { credentialsOf, type CredentialOptions } from '../../wire/caller-credentials.js';
import { LONGEST_TIMEOUT_MS } from '../../admin/protocol/protocol.js';
import { refuseArgument } from '../../core/arguments.js';
import { IS_BUN } from '../../runtime/bun.js';
import { realEnv } from '../../runtime/env.js';
import { findLabel } from '../../runtime/labels.js';
import { ownProject } from '../../runtime/project.js';
import { labels } from '../../wire/scope.js';

const LOOPBACK = '127.0.0.1';
const FIRST_ADDRESS: Address = { host: LOOPBACK, port: DEFAULT_PORTS.first };
export const DEFAULT_ADDRESS_TEXT = `a member of this project on loopback, or else ${formatAddress(FIRST_ADDRESS)}`;
/** A member that runs out of time says what it was waiting for, so it gets a moment to say it. */
export const LAST_WORD_MS = 2000;

export interface CallFlags {
  readonly json?: boolean;
  readonly timeout: number;
  readonly secretFile?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
}

export function addressArgument(text: string): Address {
  const address = parseAddress(/^\d+$/.test(text) ? `${LOOPBACK}:${text}` : text);
  if (address) return address;
  throw new InvalidArgumentError('Write HOST:PORT, or a PORT from 1 to 65535 on loopback.');
}

export const addressOption = (): Option =>
  new Option('-a, --address <host:port>', 'the member to ask')
    .argParser(addressArgument)
    .default(FIRST_ADDRESS, DEFAULT_ADDRESS_TEXT);

/** Another project may have the first port, and a command that changes something must not go there by chance. */
export async function defaultAddress(): Promise<Address> {
  if (IS_BUN) refuseArgument("Bun cannot tell which member is this project's. Give its address with -a.");
  const { first, range } = DEFAULT_PORTS;
  for (let port = first; port <= first + range; port++) {
    const address = { host: LOOPBACK, port };
    if (await new Promise((done) => findLabel(labels.project(address, ownProject()), done))) return address;
  }
  return FIRST_ADDRESS;
}

export const adminOption = (): Option =>
  new Option(
    '--admin <[host:]port>',
    'serve probes, metrics and a status page (default host: loopback)',
  ).argParser(addressArgument);

export const durationOption = (flags: string, meaning: string, min = 1, max?: number): Option =>
  new Option(flags, `${meaning}, as in 500ms or 10s`).argParser((text) => {
    const { data, error } = option.duration({ min, ...(max && { max }) }).safeParse(text);
    if (data !== undefined) return data;
    throw new InvalidArgumentError(`It ${error.issues[0]?.message ?? 'is not valid'}.`);
  });

export const timeoutOption = (meaning: string): Option =>
  durationOption('--timeout <duration>', meaning, 1, LONGEST_TIMEOUT_MS);

export const withCallFlags = (command: Command, timeoutSeconds: number): Command =>
  command
    .hook('preAction', async () => {
      if (command.getOptionValueSource('address') === 'default')
        command.setOptionValue('address', await defaultAddress());
    })
    .option('--json', 'print the result, or the error, as JSON')
    .addOption(
      timeoutOption('how long to wait for a member').default(timeoutSeconds * 1000, `${timeoutSeconds}s`),
    )
    .option('--secret-file <file>', `the cluster's secret, or several (default: ${SECRET_VARIABLE})`)
    .option('--tls-cert <file>', 'a certificate, for a cluster with mutual TLS')
    .option('--tls-key <file>', 'its private key')
    .option('--tls-ca <file>', "the authority of the members' certificates");

const badFlag = (message: string): QuorateError => new QuorateError('BAD_ARGUMENT', message);

export async function credentialOptionsOf({
  secretFile,
  tlsCert,
  tlsKey,
  tlsCa,
}: CallFlags): Promise<CredentialOptions> {
  if (tlsCert && tlsKey && tlsCa) return { tls_cert: tlsCert, tls_key: tlsKey, tls_ca: tlsCa };
  if (tlsCert ?? tlsKey ?? tlsCa)
    throw badFlag('Mutual TLS takes all of --tls-cert, --tls-key and --tls-ca.');
  if (secretFile === undefined && !process.env[SECRET_VARIABLE]) return {};
  const text =
    secretFile === undefined
      ? process.env[SECRET_VARIABLE]
      : await readFile(secretFile, 'utf8').catch((error: unknown) => {
          throw badFlag(`Cannot read --secret-file: ${messageOf(error)}`);
        });
  const { data: secret, error } = option.secrets().safeParse(text);
  if (secret) return { secret };
  throw badFlag(`What ${secretFile ?? SECRET_VARIABLE} holds ${error.issues[0]?.message ?? 'is not valid'}.`);
}

export async function callSettingsOf(flags: CallFlags, graceMs = 0): Promise<CallSettings> {
  const env = realEnv();
  const credentials = await credentialsOf(env.disk, await credentialOptionsOf(flags));
  if (credentials[0]?.sharedKeys) env.network.checkTls?.('secret', 'dialler');
  return { env, credentials, timeoutMs: flags.timeout + graceMs };
}
