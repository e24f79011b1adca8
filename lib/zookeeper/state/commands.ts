import { JuteReader, JuteWriter } from '../protocol/jute.js';
import { readIdentity, writeIdentity, type Identity } from '../protocol/records.js';
import type { Caller } from './acl.js';

/*
 * What the log holds. A client's write is logged as it came, behind a head that says who asked and under which
 * of its server's settings. So every replica decides it alike, however its own zoo.cfg differs.
 */

export const ZOOKEEPER_MACHINE = 'quorate.zookeeper';

export const Command = { write: 0, createSession: 1, attach: 2, expire: 3, reap: 4, configure: 5 } as const;

/** The attachment of a session that only its server knows. */
export const LOCAL = -1;
/** The attachment of a new session. Each resume takes the next. */
export const FIRST_ATTACHMENT = 0;

/** Bits of a write's head. */
export const Rule = { super: 1, extendedTypes: 2, reconfig: 4, ensemble: 8, singleVoter: 16 } as const;

export interface SessionTerms {
  readonly id: bigint;
  readonly timeoutMs: number;
  /** Of the password, which is itself never stored. */
  readonly digest: string;
}

export const writeTerms = (writer: JuteWriter, { id, timeoutMs, digest }: SessionTerms): JuteWriter =>
  writer.long(id).int(timeoutMs).string(digest);

export const readTerms = (reader: JuteReader): SessionTerms => ({
  id: reader.long(),
  timeoutMs: reader.int(),
  digest: reader.string(),
});

const command = (kind: number): JuteWriter => new JuteWriter(128).int(kind);

/** The request's opcode and body follow it. */
export function writeHead(sessionId: bigint, attachment: number, rules: number, caller: Caller): Buffer {
  const writer = command(Command.write).long(sessionId).int(attachment);
  const mark = writer.int(rules | (caller.isSuper ? Rule.super : 0)).beginFrame();
  return writer.vector(caller.identities, writeIdentity).endFrame(mark).take();
}

export class Head implements Caller {
  readonly sessionId: bigint;
  readonly attachment: number;
  readonly #rules: number;
  readonly #source: Buffer;
  readonly #identitiesAt: number;
  #identities: Identity[] | undefined;

  constructor(reader: JuteReader) {
    this.sessionId = reader.long();
    this.attachment = reader.int();
    this.#rules = reader.int();
    this.#source = reader.source;
    this.#identitiesAt = reader.skip(reader.int());
  }

  get identities(): readonly Identity[] {
    return (this.#identities ??= new JuteReader(this.#source, this.#identitiesAt).vector(readIdentity));
  }

  get isSuper(): boolean {
    return this.has(Rule.super);
  }

  has(rule: number): boolean {
    return (this.#rules & rule) !== 0;
  }
}

/** Follows the body of a reconfig: the names of the servers that were up. */
export const liveServers = (names: readonly string[]): Buffer => new JuteWriter().strings(names).take();

/** Both result in the session's attachment, or in null if they are refused. */
export const createSession = (terms: SessionTerms): Buffer =>
  writeTerms(command(Command.createSession), terms).take();
/** It results in false if the session has another attachment than the one that was `seen`. */
export const attach = (terms: SessionTerms, seen: number): Buffer =>
  writeTerms(command(Command.attach), terms).int(seen).take();

/** It spares a session that has been attached again since. */
export const expire = (id: bigint, attachment: number): Buffer =>
  command(Command.expire).long(id).int(attachment).take();

/** It spares a node that is no longer spent. */
export const reap = (path: string, maxNeverUsedMs: number): Buffer =>
  command(Command.reap).string(path).safeLong(maxNeverUsedMs).take();

/** The server lines of the leader's zoo.cfg. They hold until the first reconfig. */
export const configure = (lines: readonly string[]): Buffer =>
  command(Command.configure).strings(lines).take();
