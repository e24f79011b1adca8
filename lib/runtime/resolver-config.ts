import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { isOutOfDescriptors } from '../core/disk.js';
import { withSpareDescriptor } from './descriptors.js';

/* What getaddrinfo reads before it asks a name server. Each look-up reads it anew, since containers rewrite it. */

const MOST_NDOTS = 15;

const HOSTS_FILE =
  process.platform === 'win32'
    ? `${process.env.SystemRoot ?? 'C:\\Windows'}\\System32\\drivers\\etc\\hosts`
    : '/etc/hosts';

/** A file that is missing or forbidden says nothing. */
function textOf(path: string): string {
  try {
    return withSpareDescriptor(() => readFileSync(path, 'latin1'));
  } catch (error) {
    if (isOutOfDescriptors(error)) throw error;
    return '';
  }
}

const wordsOf = (line: string): string[] => line.replace(/[#;].*/, '').match(/\S+/g) ?? [];

/** By hosts(5). */
export function listedAddresses(host: string, text = textOf(HOSTS_FILE)): string[] {
  const name = host.toLowerCase().replace(/\.$/, '');
  const lines = text.split('\n').filter((line) => line.toLowerCase().includes(name));
  return lines
    .map(wordsOf)
    .flatMap(([ip = '', ...names]) =>
      isIP(ip) && names.some((one) => one.toLowerCase() === name) ? ip : [],
    );
}

/** The full names to ask for, in order, by resolv.conf(5). */
export function namesToTry(
  host: string,
  text = textOf('/etc/resolv.conf'),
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
  const options = [...lines.filter(([key]) => key === 'options').flat(), ...wordsOf(env.RES_OPTIONS ?? '')];
  const ndots = Number(options.findLast((word) => /^ndots:\d+$/.test(word))?.slice('ndots:'.length) ?? 1);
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
