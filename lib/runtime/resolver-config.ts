import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { isOutOfDescriptors } from '../core/disk.js';
import { withSpareDescriptor } from './descriptors.js';

/*
 * The files that getaddrinfo reads before it asks a name server. Each look-up reads them anew, since containers rewrite
 * them.
 */

const MOST_NDOTS = 15;

const RESOLV_CONF = '/etc/resolv.conf';
const HOSTS_FILE =
  process.platform === 'win32'
    ? `${process.env.SystemRoot ?? 'C:\\Windows'}\\System32\\drivers\\etc\\hosts`
    : '/etc/hosts';

/** A file that is missing or forbidden counts as empty. */
function textOf(path: string): string {
  try {
    return withSpareDescriptor(() => readFileSync(path, 'latin1'));
  } catch (error) {
    if (isOutOfDescriptors(error)) throw error;
    return '';
  }
}

const wordsOf = (line: string): string[] => line.replace(/[#;].*/, '').match(/\S+/g) ?? [];

/** The addresses that the hosts file lists for `host`. See hosts(5). */
export function listedAddresses(host: string, text = textOf(HOSTS_FILE)): string[] {
  const name = host.toLowerCase().replace(/\.$/, '');
  const lines = text.split('\n').filter((line) => line.toLowerCase().includes(name));
  return lines
    .map(wordsOf)
    .flatMap(([ip = '', ...names]) =>
      isIP(ip) && names.some((one) => one.toLowerCase() === name) ? ip : [],
    );
}

function optionOf(name: string, text: string, env: NodeJS.ProcessEnv): number | undefined {
  const lines = [...text.split('\n'), `options ${env.RES_OPTIONS ?? ''}`].map(wordsOf);
  const words = lines.filter(([key]) => key === 'options').flat();
  const value = words.flatMap((word) => new RegExp(`^${name}:(\\d{1,4})$`).exec(word)?.[1] ?? []).at(-1);
  return value === undefined ? undefined : Number(value);
}

/** How long each name server is waited for, and how often it is asked. */
export const queryLimits = (
  text = textOf(RESOLV_CONF),
  env = process.env,
): { timeout: number; tries: number } => ({
  timeout: 1000 * Math.max(1, optionOf('timeout', text, env) ?? 5),
  tries: Math.max(1, optionOf('attempts', text, env) ?? 2),
});

/** The full names to ask for, in order, by resolv.conf(5). */
export function namesToTry(
  host: string,
  text = textOf(RESOLV_CONF),
  env = process.env,
  ownName = hostname(),
): string[] {
  if (host.endsWith('.')) return [host.slice(0, -1)];
  const lines = text.split('\n').map(wordsOf);
  const domains =
    (env.LOCALDOMAIN === undefined ? undefined : wordsOf(env.LOCALDOMAIN)) ??
    lines.findLast(([key]) => key === 'search' || key === 'domain')?.slice(1) ??
    /\.(.+)/.exec(ownName)?.slice(1) ??
    [];
  const ndots = optionOf('ndots', text, env) ?? 1;
  const searched = domains.map((domain) => `${host}.${domain}`.replace(/\.+$/, ''));
  const isTriedFirst = host.split('.').length > Math.min(ndots, MOST_NDOTS);
  return [...new Set(isTriedFirst ? [host, ...searched] : [...searched, host])];
}

/** Whether the system may know names from elsewhere too, such as mDNS, LDAP or the resolver of a VPN. */
export function hasOtherSources(text = textOf('/etc/nsswitch.conf'), platform = process.platform): boolean {
  if (platform !== 'linux') return true;
  const sources = /^\s*hosts:(.*)/m.exec(text)?.[1]?.replace(/\[.*?\]/g, ' ') ?? '';
  return wordsOf(sources).some((source) => source !== 'files' && source !== 'dns');
}
