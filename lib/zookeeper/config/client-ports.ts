import { type Address, formatAddress, isWildcard } from '../../core/address.js';
import type { Membership, ServerLine } from './ensemble.js';
import type { Entries } from './entries.js';
import { MAX_PORT } from './server-entry.js';
import type { Settings } from './settings.js';
import { readTls } from './tls.js';

interface Choice {
  readonly host: string;
  readonly reason: string;
}

export function readClientPorts(
  entries: Entries,
  membership: Membership,
): Pick<Settings, 'clientAddress' | 'secure'> {
  const clientAddress = readAddress(entries, 'clientPort', membership, membership.ownLine);
  const secureAddress = readAddress(entries, 'secureClientPort', membership, undefined);
  if (!clientAddress && !secureAddress) {
    throw entries.missing('clientPort', "Add clientPort=2181, or end this server's line with ;2181.");
  }
  const sharedPort = clientAddress?.port === secureAddress?.port && clientAddress?.port !== 0;
  if (sharedPort && clientAddress?.host === secureAddress?.host) {
    throw entries.error('clientPort and secureClientPort are the same. Give each its own port, or drop one.');
  }
  return { clientAddress, secure: secureAddress && { address: secureAddress, tls: readTls(entries) } };
}

/** `line` is the server line that may give this address too. */
function readAddress(
  entries: Entries,
  portKey: 'clientPort' | 'secureClientPort',
  membership: Membership,
  line: ServerLine | undefined,
): Address | undefined {
  const hostKey = `${portKey}Address`;
  const portEntry = entries.filled(portKey);
  const hostEntry = entries.filled(hostKey);
  const port = portEntry?.integer(0, MAX_PORT) ?? line?.server.client?.port;
  if (port === undefined) {
    if (hostEntry) throw entries.missing(portKey, `Set it, or remove ${hostKey} (${hostEntry.place}).`);
    return undefined;
  }

  let choice = hostEntry && { host: hostEntry.host(), reason: `as ${hostKey} says` };
  if (line?.server.client) {
    const { client } = line.server;
    const disagrees = `disagrees with ${line.entry.key}, which has ${formatAddress(client)}. Keep one of them.`;
    if (portEntry && port !== client.port) throw portEntry.error(disagrees);
    // Where one of the two is a wildcard, the narrower holds.
    if (namesClientHost(line) && (!choice || isWildcard(choice.host))) {
      choice = { host: client.host, reason: `as ${line.entry.key} says` };
    } else if (hostEntry && !isWildcard(client.host) && client.host !== hostEntry.host()) {
      throw hostEntry.error(disagrees);
    }
  }

  const { host, reason } = choice ?? defaultHost(membership, hostKey);
  const clients = portKey === 'clientPort' ? 'Clients' : 'TLS clients';
  entries.notes.push(`${clients} are served at ${formatAddress({ host, port })}, ${reason}.`);
  return { host, port };
}

/** A bare `;2181` parses to 0.0.0.0 as well, but does not ask for every address. */
const namesClientHost = ({ entry }: ServerLine): boolean =>
  entry.text().split(';')[1]?.includes(':') === true;

function defaultHost({ ensemble, ownLine }: Membership, hostKey: string): Choice {
  const cure = `Set ${hostKey} for another address (0.0.0.0 is all of them)`;
  return ensemble && ownLine
    ? { host: ownLine.server.peer.host, reason: `the host of ${ownLine.entry.key}. ${cure}` }
    : { host: '127.0.0.1', reason: `since a standalone server keeps to loopback. ${cure}` };
}
