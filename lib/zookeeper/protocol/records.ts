import { Permission } from './codes.js';
import type { JuteReader, JuteWriter } from './jute.js';

export interface Stat {
  readonly czxid: bigint;
  readonly mzxid: bigint;
  /** Milliseconds since 1970, by the leader's clock. */
  readonly ctime: number;
  readonly mtime: number;
  readonly version: number;
  readonly cversion: number;
  readonly aversion: number;
  /** A session's id, or 0 unless the node is ephemeral. */
  readonly ephemeralOwner: bigint;
  readonly dataLength: number;
  readonly numChildren: number;
  readonly pzxid: bigint;
}

export const readStat = (reader: JuteReader): Stat => ({
  czxid: reader.long(),
  mzxid: reader.long(),
  ctime: Number(reader.long()),
  mtime: Number(reader.long()),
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

export interface Identity {
  readonly scheme: string;
  readonly id: string;
}

export const readIdentity = (reader: JuteReader): Identity => ({
  scheme: reader.string(),
  id: reader.string(),
});

export const writeIdentity = (writer: JuteWriter, { scheme, id }: Identity): JuteWriter =>
  writer.string(scheme).string(id);

export interface AclEntry extends Identity {
  /** A sum of `Permission` bits. */
  readonly perms: number;
}

export type Acl = readonly AclEntry[];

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

/** What the first frame holds in both directions. Old clients send no `readOnly`, and must get none back. */
export interface Greeting {
  /** In a reply, 0 says that the session has expired. */
  readonly timeoutMs: number;
  readonly sessionId: bigint;
  readonly password: Buffer;
  readonly readOnly: boolean | undefined;
}

export interface ConnectRequest extends Greeting {
  readonly lastZxidSeen: bigint;
}

const PROTOCOL_VERSION = 0;

const readGreeting = (reader: JuteReader): Greeting => ({
  timeoutMs: reader.int(),
  sessionId: reader.long(),
  password: Buffer.from(reader.buffer() ?? []),
  readOnly: reader.remaining > 0 ? reader.boolean() : undefined,
});

function writeGreeting(writer: JuteWriter, { timeoutMs, sessionId, password, readOnly }: Greeting): void {
  writer.int(timeoutMs).long(sessionId).buffer(password);
  if (readOnly !== undefined) writer.boolean(readOnly);
}

export function readConnectRequest(reader: JuteReader): ConnectRequest {
  reader.int();
  return { lastZxidSeen: reader.long(), ...readGreeting(reader) };
}

export const writeConnectRequest = (writer: JuteWriter, request: ConnectRequest): void =>
  writeGreeting(writer.int(PROTOCOL_VERSION).long(request.lastZxidSeen), request);

export function readConnectResponse(reader: JuteReader): Greeting {
  reader.int();
  return readGreeting(reader);
}

export const writeConnectResponse = (writer: JuteWriter, response: Greeting): void =>
  writeGreeting(writer.int(PROTOCOL_VERSION), response);
