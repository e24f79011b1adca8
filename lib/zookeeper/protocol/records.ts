import { Buffer } from 'node:buffer';
import { Permission } from './codes.js';
import type { JuteReader, JuteWriter } from './jute.js';

/** A node's metadata. A zxid is the id of a transaction, and rises with each one. */
export interface Stat {
  /** The zxid that created the node. */
  readonly czxid: bigint;
  /** The zxid that last set its data. */
  readonly mzxid: bigint;
  /** When it was created, in milliseconds since 1970 by the leader's clock. */
  readonly ctime: number;
  /** When its data was last set, measured as `ctime` is. */
  readonly mtime: number;
  /** How often its data has been set. */
  readonly version: number;
  /** How often a child has been created or deleted. */
  readonly cversion: number;
  /** How often its ACL has been set. */
  readonly aversion: number;
  /** The id of the session that owns it, or 0 unless it is ephemeral. */
  readonly ephemeralOwner: bigint;
  /** The length of its data in bytes. */
  readonly dataLength: number;
  /** How many children it has. */
  readonly numChildren: number;
  /** The zxid that last created or deleted a child. */
  readonly pzxid: bigint;
}

export const readStat = (reader: JuteReader): Stat => ({
  czxid: reader.long(),
  mzxid: reader.long(),
  ctime: reader.safeLong(),
  mtime: reader.safeLong(),
  version: reader.int(),
  cversion: reader.int(),
  aversion: reader.int(),
  ephemeralOwner: reader.long(),
  dataLength: reader.int(),
  numChildren: reader.int(),
  pzxid: reader.long(),
});

export function writeStat(writer: JuteWriter, stat: Stat): void {
  writer.long(stat.czxid).long(stat.mzxid).safeLong(stat.ctime).safeLong(stat.mtime);
  writer.int(stat.version).int(stat.cversion).int(stat.aversion).long(stat.ephemeralOwner);
  writer.int(stat.dataLength).int(stat.numChildren).long(stat.pzxid);
}

/** Who a client is, in one authentication scheme. */
export interface Identity {
  /** Such as `world`, `digest`, `ip`, `sasl` or `x509`. */
  readonly scheme: string;
  /** The name within the scheme, such as `anyone` for `world`. */
  readonly id: string;
}

export const readIdentity = (reader: JuteReader): Identity => ({
  scheme: reader.string(),
  id: reader.string(),
});

export const writeIdentity = (writer: JuteWriter, { scheme, id }: Identity): JuteWriter =>
  writer.string(scheme).string(id);

/** What one identity may do with a node. */
export interface AclEntry extends Identity {
  /** A sum of `Permission` bits. */
  readonly perms: number;
}

/** An access control list. A call is allowed if any entry allows it. */
export type Acl = readonly AclEntry[];

/** Lets anyone do anything. A new node has it by default. */
export const OPEN_ACL: Acl = [{ perms: Permission.all, scheme: 'world', id: 'anyone' }];

export const readAcl = (reader: JuteReader): AclEntry[] =>
  reader.vector(() => ({ perms: reader.int(), scheme: reader.string(), id: reader.string() }));

export const writeAcl = (writer: JuteWriter, acl: Acl): JuteWriter =>
  writer.vector(acl, (_, entry) => writeIdentity(writer.int(entry.perms), entry));

/** Stands before each operation of a multi, and before each of its results. */
export const writeMultiHeader = (writer: JuteWriter, type: number, status: number): JuteWriter =>
  writer.int(type).boolean(false).int(status);

export const writeMultiEnd = (writer: JuteWriter): JuteWriter => writer.int(-1).boolean(true).int(-1);

/** Reads either direction of a multi. `entry` must consume the body. */
export function readMulti<T>(reader: JuteReader, entry: (type: number) => T): T[] {
  for (const entries: T[] = []; ;) {
    const type = reader.int();
    const isEnd = reader.boolean();
    reader.int();
    if (isEnd) return entries;
    entries.push(entry(type));
  }
}

export const PASSWORD_BYTES = 16;

/** The server's first frame. Old clients send no `readOnly`, and must get none back. */
export interface ConnectResponse {
  /** In a reply, 0 says that the session has expired. */
  readonly timeoutMs: number;
  readonly sessionId: bigint;
  readonly password: Buffer;
  readonly readOnly: boolean | undefined;
}

export interface ConnectRequest extends ConnectResponse {
  readonly lastZxidSeen: bigint;
}

const PROTOCOL_VERSION = 0;

const readSessionFields = (reader: JuteReader): ConnectResponse => ({
  timeoutMs: reader.int(),
  sessionId: reader.long(),
  password: Buffer.from(reader.buffer() ?? []),
  readOnly: reader.remaining > 0 ? reader.boolean() : undefined,
});

function writeSessionFields(
  writer: JuteWriter,
  { timeoutMs, sessionId, password, readOnly }: ConnectResponse,
): void {
  writer.int(timeoutMs).long(sessionId).buffer(password);
  if (readOnly !== undefined) writer.boolean(readOnly);
}

export function readConnectRequest(reader: JuteReader): ConnectRequest {
  reader.int();
  return { lastZxidSeen: reader.long(), ...readSessionFields(reader) };
}

export const writeConnectRequest = (writer: JuteWriter, request: ConnectRequest): void =>
  writeSessionFields(writer.int(PROTOCOL_VERSION).long(request.lastZxidSeen), request);

export function readConnectResponse(reader: JuteReader): ConnectResponse {
  reader.int();
  return readSessionFields(reader);
}

export const writeConnectResponse = (writer: JuteWriter, response: ConnectResponse): void =>
  writeSessionFields(writer.int(PROTOCOL_VERSION), response);
