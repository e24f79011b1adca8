import { isIPv6 } from 'node:net';
import { quote } from '../../config/model/wording.js';
import { type Address, formatAddress } from '../../core/address.js';
import { QuorateError } from '../../core/errors.js';
import type { ServerEntry } from './settings.js';

const FORM = 'host:peerPort:electionPort[:participant|observer][;[host:]clientPort]';
const MAX_ID = 2 ** 31 - 1;
export const MAX_PORT = 65_535;

/** The name or address that `text` stands for, if any. Names are not looked up. */
export function parseHost(text: string): string | undefined {
  const unbracketed = /^\[(.*)\]$/.exec(text)?.[1] ?? text;
  if (isIPv6(unbracketed)) return /^[0:]+$/.test(unbracketed) ? '::' : unbracketed;
  return /^\w[\w.-]{0,252}$/.test(text) ? text : undefined;
}

/** Splits at the colons that are not inside a leading pair of brackets. */
function splitFields(text: string): string[] {
  const bracketsEnd = text.trimStart().startsWith('[') ? text.indexOf(']') + 1 : 0;
  const [first = '', ...rest] = text.slice(bracketsEnd).split(':');
  return [text.slice(0, bracketsEnd) + first, ...rest].map((field) => field.trim());
}

/** Parses what follows `server.N=`. It depends on nothing else, since every replica runs it for `reconfig`. */
export function parseServerEntry(id: number, text: string): ServerEntry {
  const bad = (cause: string, cure = `Write ${FORM}, with an IPv6 address in brackets.`) =>
    new QuorateError('BAD_OPTION', `server.${id} ${cause}. ${cure}`);
  const hostOf = (field: string): string => {
    const host = parseHost(field);
    if (host === undefined) throw bad(`has ${quote(field)} where a host name or IP address belongs`);
    return host;
  };
  const portOf = (field: string): number => {
    const port = /^\d+$/.test(field) ? Number(field) : 0;
    if (port < 1 || port > MAX_PORT) throw bad(`has ${quote(field)} where a port (1 to ${MAX_PORT}) belongs`);
    return port;
  };
  const clientOf = (part: string): Address => {
    const [port = '', host = '0.0.0.0', ...surplus] = splitFields(part).reverse();
    if (surplus.length > 0) throw bad(`has ${quote(part)} where a client address belongs`);
    return { host: hostOf(host), port: portOf(port) };
  };

  if (!Number.isInteger(id) || id < 0 || id > MAX_ID) {
    throw bad('has no usable id', `Number the servers from 0 to ${MAX_ID}.`);
  }
  if (text.includes('|')) throw bad('lists several addresses, and a server has only one', 'Keep one.');
  const [peerPart = '', clientPart = '', ...furtherParts] = text.split(';').map((part) => part.trim());
  if (furtherParts.some((part) => part !== '')) {
    throw bad('has a second client address', 'Give the TLS port as secureClientPort in zoo.cfg.');
  }

  const fields = splitFields(peerPart);
  if (fields.length < 3 || fields.length > 4) throw bad(`is ${quote(text)}, which is not a server's address`);
  const [host = '', peerPort = '', election = '', roleField = 'participant'] = fields;
  const peer = { host: hostOf(host), port: portOf(peerPort) };
  const electionPort = portOf(election);
  if (electionPort === peer.port) {
    throw bad(`has ${peer.port} as both its peer and its election port`, 'Give two different ports.');
  }
  const role = roleField.toLowerCase();
  if (role !== 'participant' && role !== 'observer') throw bad(`has ${quote(roleField)} as its role`);
  return { id, peer, electionPort, role, client: clientPart === '' ? undefined : clientOf(clientPart) };
}

/** The whole line, as `/zookeeper/config` shows it. */
export const formatServerEntry = ({ id, peer, electionPort, role, client }: ServerEntry): string =>
  `server.${id}=${formatAddress(peer)}:${electionPort}:${role}${client ? `;${formatAddress(client)}` : ''}`;
