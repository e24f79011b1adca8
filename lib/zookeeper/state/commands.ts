import type { Settings } from '../config/settings.js';
import { JuteReader, JuteWriter } from '../protocol/jute.js';
import { readIdentity, writeIdentity, type Identity } from '../protocol/records.js';
import type { Caller } from './acl.js';
import { interning } from './interning.js';

/*
 * What the log holds. A client's write is logged as it came, behind a header that says who asked and under which
 * of its server's settings. So every replica decides it alike, however its own zoo.cfg differs.
 */

export const ZOOKEEPER_MACHINE = 'quorate.zookeeper';

/**
 * The versions of the machine, by what each brought. Whatever gives a command another outcome needs a new one: a kind
 * of command, an opcode, a flag, a mode of creation. Servers and replicas use it only once it holds in the cluster.
 */
export const Version = { first: 1, preconditions: 2, batches: 2 } as const;

export const Command = {
  /** A header, and one request from its opcode on. It results in the reply from its zxid on. */
  write: 0,
  createSession: 1,
  attach: 2,
  expire: 3,
  deleteContainer: 4,
  configure: 5,
  conditional: 6,
  /** A header, and requests as their client framed them. It results in a frame for each, with what `write` gives. */
  batch: 7,
} as const;

/**
 * Where in the log a command may take effect. Terms, configurations and times never go back, so once one command has
 * failed a precondition, all later ones with the same precondition fail it too.
 */
export interface Precondition {
  /** Times are compared within one term only. Between two, the log's time may stand still. */
  readonly term: number;
  /** The version of the configuration whose majority the sender knew to be needed for a commit. */
  readonly configuration: bigint;
  readonly deadline: number;
}

/** The result of a command whose precondition failed. It has changed nothing, and may be sent again. */
export const PRECONDITION_FAILED = 'missed';

/** The command that it guards follows it. */
export const writePrecondition = (
  writer: JuteWriter,
  { term, configuration, deadline }: Precondition,
): JuteWriter => writer.int(Command.conditional).safeLong(term).long(configuration).safeLong(deadline);

export const readPrecondition = (reader: JuteReader): Precondition => ({
  term: reader.safeLong(),
  configuration: reader.long(),
  deadline: reader.safeLong(),
});

/*
 * A session's attachment is a number that rises each time a client resumes the session. A write carries the attachment of
 * its connection, so a write from an earlier connection is refused as `sessionMoved`.
 */

/** The attachment of a local session, which only its server knows. */
export const LOCAL = -1;
/** The attachment of a new session. Each resume takes the next. */
export const FIRST_ATTACHMENT = 0;

/** Bits of a write's header: whether a superuser asked, and the settings of its server that bear on the outcome. */
export const WriteFlag = { super: 1, extendedTypes: 2, reconfig: 4, ensemble: 8, singleVoter: 16 } as const;

export const writeFlagsOf = (settings: Settings): number =>
  (settings.extendedTypes ? WriteFlag.extendedTypes : 0) |
  (settings.reconfigEnabled ? WriteFlag.reconfig : 0) |
  (settings.ensemble ? WriteFlag.ensemble : 0) |
  (settings.standaloneEnabled ? 0 : WriteFlag.singleVoter);

export interface SessionInfo {
  readonly id: bigint;
  readonly timeoutMs: number;
  /** The digest of the password, which is itself never stored. */
  readonly digest: string;
}

export const writeSessionInfo = (writer: JuteWriter, { id, timeoutMs, digest }: SessionInfo): JuteWriter =>
  writer.long(id).int(timeoutMs).string(digest);

export const readSessionInfo = (reader: JuteReader): SessionInfo => ({
  id: reader.long(),
  timeoutMs: reader.int(),
  digest: reader.string(),
});

const command = (kind: number): JuteWriter => new JuteWriter(128).int(kind);

/** It stands between the kind of a `write` or `batch` and the requests. */
export function encodeWriteHeader(
  sessionId: bigint,
  attachment: number,
  flags: number,
  caller: Caller,
): Buffer {
  const writer = new JuteWriter(128).long(sessionId).int(attachment);
  const mark = writer.int(flags | (caller.isSuper ? WriteFlag.super : 0)).beginFrame();
  return writer.vector(caller.identities, writeIdentity).endFrame(mark).take();
}

const readIdentities = interning((reader) => reader.vector(readIdentity));

/** Who made a logged write, read from the log. The identities are decoded only if an ACL needs them. */
export class WriteHeader implements Caller {
  readonly sessionId: bigint;
  readonly attachment: number;
  readonly #flags: number;
  readonly #source: Buffer;
  readonly #identitiesAt: number;
  #identities: Identity[] | undefined;

  constructor(reader: JuteReader) {
    this.sessionId = reader.long();
    this.attachment = reader.int();
    this.#flags = reader.int();
    this.#source = reader.source;
    this.#identitiesAt = reader.skip(reader.int());
  }

  get identities(): readonly Identity[] {
    return (this.#identities ??= readIdentities(new JuteReader(this.#source, this.#identitiesAt)));
  }

  get isSuper(): boolean {
    return this.has(WriteFlag.super);
  }

  has(flag: number): boolean {
    return (this.#flags & flag) !== 0;
  }
}

/** Follows the body of a reconfig: the names of the servers that were up. */
export const liveServers = (names: readonly string[]): Buffer => new JuteWriter().strings(names).take();

/** Both result in the session's attachment, or in null if they are refused. */
export const createSession = (info: SessionInfo): Buffer =>
  writeSessionInfo(command(Command.createSession), info).take();
/** It results in false if the session has another attachment than the one that was `seen`. */
export const attach = (info: SessionInfo, seen: number): Buffer =>
  writeSessionInfo(command(Command.attach), info).int(seen).take();

/** It spares a session that has been attached again since. */
export const expire = (id: bigint, attachment: number): Buffer =>
  command(Command.expire).long(id).int(attachment).take();

/** Deletes a container or a TTL node, unless it has been used again since. */
export const deleteContainer = (path: string, maxNeverUsedMs: number): Buffer =>
  command(Command.deleteContainer).string(path).safeLong(maxNeverUsedMs).take();

/** The server lines of the zoo.cfg that the servers agree on. They hold until the first reconfig. */
export const configure = (lines: readonly string[]): Buffer =>
  command(Command.configure).strings(lines).take();
