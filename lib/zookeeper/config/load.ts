import { didYouMean, quote } from '../../config/model/wording.js';
import { limits } from '../../core/limits.js';
import { readAccess } from './access.js';
import { readAdminAddress } from './admin.js';
import { readClientPorts } from './client-ports.js';
import { readMembership } from './ensemble.js';
import { Entries } from './entries.js';
import { Entry } from './entry.js';
import { localPath, readProperties } from './files.js';
import { noteIgnored } from './ignored.js';
import type { Settings } from './settings.js';
import { refuseUnsupported } from './unsupported.js';

/** The path of a zoo.cfg, or an object with the same keys. In an object, `myid` stands in for that file. */
export type ZooConfig = string | URL | Readonly<Record<string, string | number | boolean>>;

/** A request becomes a command, which needs room for more than the request. */
export const MAX_FRAME_BYTES = limits.commandBytes - 2 ** 20;
const MIN_FRAME_BYTES = 1024;
/** Twenty ticks must fit the 32 bits that a session timeout has on the wire. */
const MAX_TICK_MS = 100_000_000;
const FOUR_LETTER_WORDS =
  'conf cons crst dirs dump envi gtmk hash isro mntr ruok srst srvr stat stmk wchc wchp wchs'.split(' ');

/**
 * Reads and checks all that a server runs on. `properties` are the `-Dkey=value` flags, and `notes` are lines
 * for the log. Throws `BAD_OPTION` with the file and line at fault.
 */
export function loadSettings(
  source: ZooConfig,
  properties: Record<string, string> = {},
): { settings: Settings; notes: string[] } {
  const isFile = typeof source === 'string' || source instanceof URL;
  const entries = isFile ? fileEntries(localPath(source), properties) : objectEntries(source, properties);
  const tls = entries.filled('secureClientPort') !== undefined;
  refuseUnsupported(entries, { tls });

  const dataLog = entries.filled('dataLogDir');
  const dataDir = entries.get('dataDir')?.path();
  if (dataDir === undefined) throw entries.missing('dataDir', "Name a folder for this server's data.");
  if (dataLog) entries.note(dataLog, `has no effect: the log is kept with the snapshots, in ${dataDir}.`);

  const membership = readMembership(entries, dataDir, isFile ? undefined : entries.get('myid'));
  const ports = readClientPorts(entries, membership);
  const isOn = (name: string) => entries.get(name)?.boolean() ?? false;
  const connectionLimit = (name: string, usual: number) =>
    Math.max(0, entries.get(name)?.integer(-1) ?? usual);
  const readOnlyMode = isOn('readonlymode.enabled');

  const settings: Settings = {
    serverId: membership.serverId,
    ensemble: membership.ensemble,
    standaloneEnabled: membership.standaloneEnabled,
    consensus: entries.get('quorate.consensus')?.oneOf(['zab', 'raft']) ?? 'zab',
    dataDir,
    dataLogDir: dataLog?.path(),
    autocreateDataDir: entries.filled('datadir.autocreate')?.boolean() ?? true,
    autocreateDatabase: entries.filled('db.autocreate')?.boolean() ?? true,
    snapCount: Math.max(2, entries.get('snapCount')?.integer(1) ?? 100_000),
    maxStateBytes: entries.get('quorate.maxStateSize')?.size(),

    ...ports,
    adminAddress: readAdminAddress(entries),
    maxClientCnxns: connectionLimit('maxClientCnxns', 60),
    maxCnxns: connectionLimit('maxCnxns', 0),
    globalOutstandingLimit: entries.get('globalOutstandingLimit')?.integer(1) ?? 1000,
    maxFrameBytes: entries.get('jute.maxbuffer')?.integer(MIN_FRAME_BYTES, MAX_FRAME_BYTES) ?? 0xfffff,
    fourLetterWords: readFourLetterWords(entries, readOnlyMode),

    ...readTimes(entries),
    localSessions: isOn('localSessionsEnabled'),
    localSessionsUpgrading: isOn('localSessionsUpgradingEnabled'),
    readOnlyMode,

    reconfigEnabled: isOn('reconfigEnabled'),
    extendedTypes: isOn('extendedTypesEnabled'),
    containerCheckIntervalMs: entries.get('znode.container.checkIntervalMs')?.integer(1) ?? 60_000,
    containerMaxNeverUsedMs: entries.get('znode.container.maxNeverUsedIntervalMs')?.integer(0) ?? 0,

    ...readAccess(entries, ports.secure),
  };
  noteIgnored(entries, { tls });
  return { settings, notes: entries.notes };
}

const fileEntries = (file: string, properties: Record<string, string>): Entries =>
  new Entries(file, readProperties(file, 'Give the path of a zoo.cfg.'), properties);

function objectEntries(source: object, properties: Record<string, string>): Entries {
  const place = 'The settings';
  const written = Object.entries(source)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => {
      const entry = new Entry(key, String(value).trim(), place);
      if (['string', 'number', 'boolean'].includes(typeof value)) return entry;
      throw entry.error("is not a string, number or boolean. Write keys flat, as in 'server.1'.");
    });
  return new Entries(place, written, properties);
}

function readTimes(entries: Entries): Pick<Settings, 'tickTime' | 'minSessionTimeout' | 'maxSessionTimeout'> {
  const tickTime = entries.get('tickTime')?.integer(1, MAX_TICK_MS) ?? 3000;
  const timeout = (name: string, usualTicks: number): number => {
    const entry = entries.get(name);
    return !entry || entry.text() === '-1' ? usualTicks * tickTime : entry.integer(1);
  };
  const minSessionTimeout = timeout('minSessionTimeout', 2);
  const maxSessionTimeout = timeout('maxSessionTimeout', 20);
  if (minSessionTimeout > maxSessionTimeout) {
    const culprit = entries.get('maxSessionTimeout') ?? entries.get('minSessionTimeout') ?? entries;
    throw culprit.error(
      `leaves no timeout between the least (${minSessionTimeout} ms) and the most (${maxSessionTimeout} ms). ` +
        'Set both, in milliseconds. They default to 2 and 20 times tickTime.',
    );
  }
  return { tickTime, minSessionTimeout, maxSessionTimeout };
}

function readFourLetterWords(entries: Entries, readOnlyMode: boolean): Settings['fourLetterWords'] {
  // zkServer.sh needs srvr, and clients use isro to look for a server that takes writes.
  const words = new Set(readOnlyMode ? ['srvr', 'isro'] : ['srvr']);
  const entry = entries.get('4lw.commands.whitelist');
  if (!entry) return words;
  if (entry.list().includes('*')) return 'all';
  for (const word of entry.list()) {
    if (FOUR_LETTER_WORDS.includes(word)) words.add(word);
    else entries.note(entry, `lists the unknown word ${quote(word)}.${didYouMean(word, FOUR_LETTER_WORDS)}`);
  }
  return words;
}
