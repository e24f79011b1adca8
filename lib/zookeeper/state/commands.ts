import { JuteReader, JuteWriter } from '../protocol/jute.js';
import { readIdentity, writeIdentity, type Identity } from '../protocol/records.js';
import type { Caller } from './acl.js';

/*
 * What the log holds. A client's write is logged as it came, behind a head that says who asked and under which
 * of its server's settings. So every replica decides it alike, however its own zoo.cfg differs.
 */

export const ZOOKEEPER_MACHINE = 'quorate.zookeeper';

/**
 * The versions of the machine, by what each brought. Whatever gives a command another outcome needs a new one: a kind
 * of command, an opcode, a rule, a mode of creation. Servers and replicas use it only once it holds in the cluster.
 */
export const Version = { first: 1, fences: 2 } as const;

export const Command = {
  write: 0,
  createSession: 1,
  attach: 2,
  expire: 3,
  reap: 4,
  configure: 5,
  fenced: 6,
} as const;

/**
 * Where in the log a command may take effect. Terms, configurations and times never go back, so once one command has
 * missed a fence, all later ones with the same fence miss it too.
 */
export interface Fence {
  /** Times are compared within one term only. Between two, the log's time may stand still. */
  readonly term: number;
  /** The version of the configuration whose majority the sender knew to be needed for a commit. */
  readonly configuration: bigint;
  readonly deadline: number;
}

/** The result of a command that missed its fence. It has changed nothing, and may be sent again. */
export const MISSED = 'missed';

/** The command that it guards follows it. */
export const writeFence = (writer: JuteWriter, { term, configuration, deadline }: Fence): JuteWriter =>
  writer.int(Command.fenced).safeLong(term).long(configuration).safeLong(deadline);

export const readFence = (reader: JuteReader): Fence => ({
  term: Number(reader.long()),
  configuration: reader.long(),
  deadline: Number(reader.long()),
});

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

/** The server lines of the zoo.cfg that the servers agree on. They hold until the first reconfig. */
export const configure = (lines: readonly string[]): Buffer =>
  command(Command.configure).strings(lines).take();
