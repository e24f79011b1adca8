/* Text in the shapes that zkCli reads and prints, which scripts depend on. */

import { badArgument } from '../../zookeeper/client/arguments.js';
import { Permission, type AclEntry, type Stat, type WatchEvent } from '../../zookeeper/client/index.js';

const PERMISSION_LETTERS = new Map<string, number>([
  ['c', Permission.create],
  ['d', Permission.delete],
  ['r', Permission.read],
  ['w', Permission.write],
  ['a', Permission.admin],
]);

export const EVENT_NAMES: Partial<Record<WatchEvent['type'], string>> = {
  created: 'NodeCreated',
  deleted: 'NodeDeleted',
  dataChanged: 'NodeDataChanged',
  childrenChanged: 'NodeChildrenChanged',
  removed: 'WatchRemoved',
};

export const formatEvent = (state: string, type: string, path: string): string =>
  `\nWATCHER::\n\nWatchedEvent state:${state} type:${type} path:${path}`;

export const formatList = (items: readonly string[]): string => `[${items.toSorted().join(', ')}]`;

const hex = (value: bigint): string => `0x${BigInt.asUintN(64, value).toString(16)}`;

function formatTime(time: number): string {
  const parts = new Intl.DateTimeFormat('en-US', {
    ...({
      weekday: 'short',
      month: 'short',
      day: '2-digit',
      year: 'numeric',
      timeZoneName: 'short',
    } as const),
    ...({ hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' } as const),
  }).formatToParts(time);
  return 'weekday month day hour:minute:second timeZoneName year'.replace(
    /\w+/g,
    (name) => parts.find(({ type }) => type === name)?.value ?? '',
  );
}

export const formatStat = (stat: Stat): string =>
  Object.entries({
    cZxid: hex(stat.czxid),
    ctime: formatTime(stat.ctime),
    mZxid: hex(stat.mzxid),
    mtime: formatTime(stat.mtime),
    pZxid: hex(stat.pzxid),
    cversion: stat.cversion,
    dataVersion: stat.version,
    aclVersion: stat.aversion,
    ephemeralOwner: hex(stat.ephemeralOwner),
    dataLength: stat.dataLength,
    numChildren: stat.numChildren,
  })
    .map(([name, value]) => `${name} = ${value}`)
    .join('\n');

export function formatAclEntry({ scheme, id, perms }: AclEntry): string {
  const letters = [...PERMISSION_LETTERS].filter(([, bit]) => perms & bit).map(([letter]) => letter);
  return `'${scheme},'${id}\n: ${letters.join('')}`;
}

export const parseAcl = (text: string): AclEntry[] =>
  text.split(',').map((entry) => {
    const [, scheme, id = '', letters = ''] = /^([^:]+):(.*):([cdrwa]*)$/.exec(entry) ?? [];
    if (scheme === undefined)
      throw badArgument(`"${entry}" is no ACL entry. Write scheme:id:letters, such as world:anyone:cdrwa.`);
    const bits = [...PERMISSION_LETTERS].filter(([letter]) => letters.includes(letter));
    return { scheme, id, perms: bits.reduce((sum, [, bit]) => sum + bit, 0) };
  });

/** The version, and the address that each server has for clients. */
export function formatClientConfig(config: string): string {
  const addresses = Array.from(config.matchAll(/^server\.\d+=.*;(.+)$/gm), ([, address]) => address);
  return `${/^version=(.*)$/m.exec(config)?.[1] ?? ''} ${addresses.join(',')}`;
}

/** As in zkCli, quotes count only at the start of a word, and nothing is escaped: JSON needs no care. */
export const splitWords = (line: string): string[] =>
  Array.from(line.matchAll(/"([^"]*)"|'([^']*)'|\S+/g), ([word, double, single]) => {
    if (double === undefined && single === undefined && /^["']/.test(word))
      throw badArgument(`The quote that opens ${word} is not closed.`);
    return double ?? single ?? word;
  });
