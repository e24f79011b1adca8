import { readFileSync } from 'node:fs';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { badArgument } from '../../zookeeper/client/arguments.js';
import type { ClientOptions } from '../../zookeeper/client/index.js';

export function wholeNumber(text: string): number {
  if (/^-?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Write a whole number.');
}

/** The message leaves the text out, since it holds a password. */
function splitAtColon(text: string, flag: string, form: string): [string, string] {
  const colon = text.indexOf(':');
  if (colon < 1) throw badArgument(`Write ${flag} as ${form}.`);
  return [text.slice(0, colon), text.slice(colon + 1)];
}

/** Declares the flags for one connection, and returns what reads them once `command` has been parsed. */
export function addConnectionFlags(command: Command, side?: 'source' | 'target'): () => ClientOptions {
  const prefix = side ? `--${side}-` : '--';
  const variable = (name: string): string => `QUORATE_ZK_${side ? `${side}_` : ''}${name}`.toUpperCase();
  const flags = {
    auth: new Option(`${prefix}auth <scheme:credentials>`, 'such as digest:user:password (repeatable)')
      .env(variable('auth'))
      .argParser((text, earlier: string[] | undefined) => [...(earlier ?? []), text]),
    sasl: new Option(`${prefix}sasl <user:password>`, 'log in by SASL DIGEST-MD5').env(variable('sasl')),
    tls: new Option(`${prefix}tls`, 'use TLS, which each of the next three implies'),
    ca: new Option(`${prefix}tls-ca <file>`, 'whom to trust, as PEM'),
    cert: new Option(`${prefix}tls-cert <file>`, 'our certificate, as PEM'),
    key: new Option(`${prefix}tls-key <file>`, 'its key, as PEM'),
  };
  for (const option of Object.values(flags)) command.addOption(option);
  const valueOf = (name: keyof typeof flags): unknown => command.getOptionValue(flags[name].attributeName());

  return () => {
    const [ca, cert, key] = (['ca', 'cert', 'key'] as const).map((name) => {
      const file = valueOf(name) as string | undefined;
      return file === undefined ? undefined : readFileSync(file, 'utf8');
    });
    const auth = ((valueOf('auth') ?? []) as string[]).map((text) => {
      const [scheme, auth] = splitAtColon(text, `${prefix}auth`, 'scheme:credentials');
      return { scheme, auth };
    });
    const sasl = valueOf('sasl') as string | undefined;
    const login = sasl === undefined ? undefined : splitAtColon(sasl, `${prefix}sasl`, 'user:password');
    return {
      auth,
      sasl: login && { user: login[0], password: login[1] },
      tls: (valueOf('tls') ?? ca ?? cert ?? key) === undefined ? undefined : { ca, cert, key },
    };
  };
}

/** The flags that hold for all of a command's connections. */
export function addLimitFlags(command: Command): () => ClientOptions {
  command
    .option('--connect-timeout <ms>', 'how long to try for a session', wholeNumber, 10_000)
    .option('--timeout <ms>', 'the session timeout to ask for (default: 30000)', wholeNumber)
    .option('--max-buffer <bytes>', "the servers' jute.maxbuffer, if it has been raised", wholeNumber);
  return () => {
    const { connectTimeout, timeout, maxBuffer } = command.opts<Record<string, number | undefined>>();
    return { timeout: connectTimeout, sessionTimeout: timeout, maxRequestBytes: maxBuffer };
  };
}
