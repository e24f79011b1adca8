import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { errorAt } from '../../config/model/description.js';
import { formatAddress, isLoopback, isWildcard } from '../../core/address.js';
import { messageOf } from '../../core/errors.js';
import { Entries } from './entries.js';
import { Entry } from './entry.js';
import { readConfigFile, readProperties } from './files.js';
import { parseServerEntry } from './server-entry.js';
import type { Ensemble, ServerEntry } from './settings.js';
import { refuseUnsupported } from './unsupported.js';

/** A session id has one byte for the server that made it. */
export const MAX_SERVER_ID = 255;
const SERVER_KEY = /^server\.(?!principal$|realm$)/;

export interface ServerLine {
  readonly server: ServerEntry;
  readonly entry: Entry;
}

export interface Membership {
  readonly serverId: number;
  readonly standaloneEnabled: boolean;
  readonly ensemble: Ensemble | undefined;
  /** This server's line as it was written. A standalone server may have one too. */
  readonly ownLine: ServerLine | undefined;
}

/** `givenId` stands in for the file `myid`. */
export function readMembership(entries: Entries, dataDir: string, givenId: Entry | undefined): Membership {
  const lines = readServerLines(entries);
  const standaloneEnabled = entries.get('standaloneEnabled')?.boolean() ?? true;
  const peerType = entries.filled('peerType');
  const listenOnAll = entries.get('quorumListenOnAllIPs')?.boolean() ?? false;
  const allowInsecure = entries.get('quorate.allowInsecure')?.boolean() ?? false;
  const secrets = entries.filled('quorate.secret')?.secrets();
  const givenHost = entries.filled('quorate.advertisedHost');
  const idFile = join(dataDir, 'myid');

  const voters = lines.filter(({ server }) => server.role === 'participant').length;
  if (voters === 0 && (lines.length > 0 || !standaloneEnabled)) {
    throw entries.error(
      'No server.N line is a participant, and an ensemble needs one. ' +
        'Add one, or run standalone: no server.N lines, and no standaloneEnabled=false.',
    );
  }
  if (standaloneEnabled && voters <= 1) {
    if (lines.length > 1) {
      throw entries.error('One participant runs standalone, without observers. Set standaloneEnabled=false.');
    }
    const [ownLine] = lines;
    if (ownLine) {
      entries.note(
        ownLine.entry,
        'is the only server, so it runs standalone unless standaloneEnabled=false.',
      );
    }
    const id = givenId ?? (existsSync(idFile) ? readMyId(idFile) : undefined);
    // Debian's package fills myid with a sentence, and a standalone server can do without an id.
    const serverId = id && (givenId || /^\d+$/.test(id.verbatim)) ? id.integer(0, MAX_SERVER_ID) : 0;
    return { serverId, standaloneEnabled, ensemble: undefined, ownLine };
  }

  const id = givenId ?? readMyId(idFile);
  const serverId = id.integer(0, MAX_SERVER_ID);
  const ownLine = lines.find(({ server }) => server.id === serverId);
  if (!ownLine) {
    const ids = lines.map(({ server }) => server.id).join(', ');
    throw id.error(`is ${serverId}, and the servers are ${ids}. Correct it, or add server.${serverId}.`);
  }
  const own = ownLine.server;
  if (peerType && peerType.oneOf(['participant', 'observer']) !== own.role) {
    entries.note(peerType, `has no effect: server.${serverId} says ${own.role}, and that decides.`);
  }

  const others = lines.filter((line) => line !== ownLine);
  checkReachable(others);
  const advertisedHost = chooseAdvertisedHost(entries, ownLine, others, givenHost);
  const everyAddress = own.peer.host.includes(':') ? '::' : '0.0.0.0';
  const servers = lines.map(({ server }) =>
    server === own ? { ...own, peer: { ...own.peer, host: advertisedHost } } : server,
  );
  const bindHost = listenOnAll ? everyAddress : own.peer.host;
  const ensemble = { servers, bindHost, advertisedHost, allowInsecure, secrets };
  return { serverId, standaloneEnabled, ensemble, ownLine };
}

function readMyId(file: string): Entry {
  const text = readConfigFile(file, "Write this server's number into it: the N of its server.N line.");
  return new Entry('myid', text.trim(), file);
}

/** In the order of their ids. */
function readServerLines(entries: Entries): ServerLine[] {
  const lines = serverEntries(entries).map(parseLine);
  const owners = new Map<string, Entry>();
  for (const { server, entry } of lines) {
    for (const claim of [`id ${server.id}`, `address ${formatAddress(server.peer).toLowerCase()}`]) {
      const owner = owners.get(claim);
      if (owner) throw entry.error(`has the ${claim}, as ${owner.key} does. Give each server its own.`);
      owners.set(claim, entry);
    }
  }
  return lines.sort((a, b) => a.server.id - b.server.id);
}

function serverEntries(entries: Entries): Entry[] {
  const inline = entries.matching(SERVER_KEY);
  const pointer = entries.filled('dynamicConfigFile');
  if (!pointer) return inline;
  if (inline[0]) throw inline[0].error('stands beside dynamicConfigFile. Move it into that file.');

  const file = pointer.path();
  const dynamic = new Entries(file, readProperties(file, `Correct dynamicConfigFile at ${pointer.place}.`));
  const servers = dynamic.matching(SERVER_KEY);
  refuseUnsupported(dynamic, { tls: false });
  // A copy of /zookeeper/config ends with its version.
  dynamic.get('version');
  const [, stray] = dynamic.unasked()[0] ?? [];
  if (stray)
    throw stray.error('is in the dynamic file, which holds only server.N lines. Move it to zoo.cfg.');
  // An empty file would otherwise start a second, standalone service under the ensemble's address.
  if (servers.length === 0) throw dynamic.error('There is no server.N line. List the servers here.');
  entries.notes.push(...dynamic.notes);
  return servers;
}

function parseLine(entry: Entry): ServerLine {
  const id = /^(?:zookeeper\.)?server\.(\d+)$/.exec(entry.key)?.[1];
  if (id === undefined) throw entry.error('has no number after the dot. Write server.1, server.2 and so on.');
  const text = entry.text();
  try {
    return { server: parseServerEntry(Number(id), text), entry };
  } catch (cause) {
    throw errorAt(entry.place, 'BAD_OPTION', messageOf(cause), { cause });
  }
}

function checkReachable(others: readonly ServerLine[]): void {
  const wildcard = others.find(({ server }) => isWildcard(server.peer.host));
  if (!wildcard) return;
  throw wildcard.entry.error(
    `has the host ${wildcard.server.peer.host}, which only this server's own line may have. ` +
      'Give the address at which that server is reached, or correct myid.',
  );
}

function chooseAdvertisedHost(
  entries: Entries,
  { server, entry }: ServerLine,
  others: readonly ServerLine[],
  given: Entry | undefined,
): string {
  if (given && isWildcard(given.host())) throw given.error('cannot be dialled. Give one address or name.');
  if (given) return given.host();
  if (!isWildcard(server.peer.host)) return server.peer.host;

  const hosts = others.map((other) => other.server.peer.host);
  const onOneMachine = hosts.every((host) => host === 'localhost' || isLoopback(host));
  const host = (onOneMachine ? hosts[0] : undefined) ?? hostname();
  entries.note(entry, `names no host, so peers are told ${host}. Set quorate.advertisedHost for another.`);
  return host;
}
