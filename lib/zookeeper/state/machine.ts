import { inChunks } from '../../blocks/store/chunks.js';
import { CapturableMap } from '../../blocks/store/capturable-map.js';
import { captureWith, snapshotBy } from '../../blocks/store/capture.js';
import { QuorateError } from '../../core/errors.js';
import type { Capture, Machine, MachineContext, Result } from '../../core/machine.js';
import { defineBlock } from '../../machines/block.js';
import { Op, Status, XID_BYTES } from '../protocol/codes.js';
import { JuteReader, JuteWriter, MalformedError } from '../protocol/jute.js';
import { bytesOf } from './acl.js';
import {
  Command,
  FIRST_ATTACHMENT,
  WriteHeader,
  LOCAL,
  PRECONDITION_FAILED,
  readPrecondition,
  readSessionInfo,
  Version,
  writeSessionInfo,
  type Precondition,
  type SessionInfo,
  ZOOKEEPER_MACHINE,
} from './commands.js';
import { EnsembleConfig } from './ensemble.js';
import { readOperation } from './operations.js';
import { Tree } from './tree.js';
import { applyMulti, applyStep, setAcl, type SizeLimit } from './writes.js';
import { loadZnode, saveZnode, type Znode } from './znode.js';

export interface Session extends SessionInfo {
  /** Only the connection that got this number may write. */
  readonly attachment: number;
}

const Chunk = { summary: 0, sessions: 1, nodes: 2 } as const;
const SAVED_SESSION_BYTES = 64;
const SAVED_NODE_BYTES = 80;
/** Measured: a session here, and in the leader's record of when it expires. */
const HELD_SESSION_BYTES = 320;
const REPLY_SLAB_BYTES = 16 * 1024;

/** A write's outcome is its reply without the xid: a zxid, a status and a body. */
export const STATUS_OFFSET = 8;

const savedBytesOf = (node: Znode): number =>
  node.path.length + node.dataLength + bytesOf(node.acl) + SAVED_NODE_BYTES;

function* chunksOf(
  summary: Buffer,
  allSessions: Iterable<Session>,
  allNodes: Iterable<Znode>,
): Iterable<Buffer> {
  yield summary;
  const writer = new JuteWriter();
  for (const sessions of inChunks(allSessions, () => SAVED_SESSION_BYTES))
    yield writer
      .int(Chunk.sessions)
      .vector(sessions, (_, session) => writeSessionInfo(writer, session).int(session.attachment))
      .take();
  for (const nodes of inChunks(allNodes, savedBytesOf))
    yield writer.int(Chunk.nodes).vector(nodes, saveZnode).take();
}

export const zookeeper = defineBlock({
  name: ZOOKEEPER_MACHINE,
  encoding: 'binary',
  machine: () => new ZooKeeperMachine(),
});

/** The replicated state of the ZooKeeper service: the tree, the sessions and the list of servers. */
export class ZooKeeperMachine implements Machine {
  readonly version: number = Version.preconditions;
  readonly tree = new Tree();
  readonly sessions = new CapturableMap<bigint, Session & { sequence: number }>();
  readonly ensemble = new EnsembleConfig(this.tree);
  /** A session has been created, attached or ended. */
  onSession: ((id: bigint) => void) | undefined;
  /** An entry of the log is being applied. */
  onEntry: ((term: number, time: number) => void) | undefined;
  /** A snapshot is about to replace this machine, and its nodes are freed right after this call. */
  onReplacing: (() => void) | undefined;
  readonly #reply = new JuteWriter(REPLY_SLAB_BYTES);
  #term = 0;
  #epochStart = 0n;

  /** Sessions count, but are never refused: a client needs one to delete anything. */
  get heldBytes(): number {
    return this.tree.heldBytes + this.sessions.size * HELD_SESSION_BYTES;
  }

  /** A server logs only what it has read itself. So a command that we cannot read is one of newer code. */
  apply(command: Buffer, context: MachineContext): Result {
    try {
      this.#reply.truncate(0);
      return this.#apply(new JuteReader(command), context);
    } catch (cause) {
      if (!(cause instanceof MalformedError)) throw cause;
      throw new QuorateError(
        'MACHINE_TOO_OLD',
        `This server cannot read the command at index ${context.position.index} of the log. ${cause.message} Run the release of the server that wrote it.`,
        { cause },
      );
    }
  }

  noteFounding(foundedAt: number, hasParent: boolean): void {
    this.ensemble.noteFounding(foundedAt, hasParent);
  }

  /** It has no timer. Quorate's own machines are advanced before every batch, and the server needs the time of each. */
  dueAt(): number {
    return Infinity;
  }

  advance({ position, time }: MachineContext): void {
    this.onEntry?.(position.term, time);
  }

  /** Servers read the tree directly. A query only waits until that would be linearizable. */
  query(): Result {
    return null;
  }

  capture(): Capture {
    const summary = new JuteWriter().int(Chunk.summary).long(this.tree.zxid);
    this.ensemble.save(summary);
    return captureWith((cursors) =>
      chunksOf(
        summary.take(),
        this.sessions.cursor(cursors, (session) => session),
        this.tree.nodes.cursor(cursors, (node) => node.copy()),
      ),
    );
  }

  snapshot(): Iterable<Buffer> {
    return snapshotBy(this);
  }

  takeOver(previous: ZooKeeperMachine): void {
    previous.onReplacing?.();
    previous.tree.clear();
  }

  restore(chunk: Buffer): void {
    const { tree } = this;
    const reader = new JuteReader(chunk);
    const kind = reader.int();
    if (kind === Chunk.summary) {
      tree.zxid = reader.long();
      this.ensemble.load(reader);
    } else if (kind === Chunk.sessions)
      reader.vector(() => this.#put({ ...readSessionInfo(reader), attachment: reader.int() }));
    else reader.vector(() => tree.load(loadZnode(reader, tree.acls)));
  }

  #apply(reader: JuteReader, context: MachineContext): Result {
    const kind = reader.int();
    switch (kind) {
      case Command.conditional:
        if (this.#meets(readPrecondition(reader), context)) return this.#apply(reader, context);
        // There is no `advance` before a machine's first command, and the sender needs the time for its next precondition.
        this.advance(context);
        return PRECONDITION_FAILED;
      case Command.write:
        this.#write(new WriteHeader(reader), reader, context);
        return this.#reply.take();
      case Command.batch:
        return this.#batch(new WriteHeader(reader), reader, context);
      case Command.createSession:
        return this.#createSession(readSessionInfo(reader), context);
      case Command.attach:
        return this.#attach(readSessionInfo(reader), reader.int());
      case Command.expire:
        return this.#expire(reader.long(), reader.int(), context);
      case Command.deleteContainer:
        return this.#deleteContainer(reader.string(), reader.safeLong(), context);
      case Command.configure:
        return this.#configure(reader.strings(), context);
      default:
        throw new MalformedError(`There is no command of kind ${kind}.`);
    }
  }

  #meets({ term, configuration, deadline }: Precondition, context: MachineContext): boolean {
    return (
      context.version >= Version.preconditions &&
      term === context.position.term &&
      configuration === this.ensemble.version &&
      context.time <= deadline
    );
  }

  #begin({ position: { term }, time }: MachineContext): void {
    if (term !== this.#term) [this.#term, this.#epochStart] = [term, BigInt(term) << 32n];
    this.tree.begin(this.#epochStart, time);
  }

  /** Each write stands alone, as if it were a command of its own. */
  #batch(header: WriteHeader, requests: JuteReader, context: MachineContext): Buffer {
    const reply = this.#reply;
    while (requests.remaining > 0) {
      const request = requests.frame();
      request.skip(XID_BYTES);
      const mark = reply.beginFrame();
      this.#write(header, request, context);
      reply.endFrame(mark);
    }
    return reply.take();
  }

  /** As in ZooKeeper, a write that fails still takes a zxid. */
  #write(header: WriteHeader, request: JuteReader, context: MachineContext): void {
    this.#begin(context);
    const reply = this.#reply;
    const statusAt = reply.long(this.tree.zxid).length;
    reply.int(Status.ok);
    reply.overwriteInt(
      statusAt,
      this.#checkSession(header) || this.#perform(request, header, reply, context),
    );
  }

  #checkSession({ sessionId, attachment }: WriteHeader): Status {
    if (attachment === LOCAL) return Status.ok;
    const session = this.sessions.get(sessionId);
    if (!session) return Status.sessionExpired;
    return session.attachment === attachment ? Status.ok : Status.sessionMoved;
  }

  #perform(reader: JuteReader, header: WriteHeader, reply: JuteWriter, sizeLimit: SizeLimit): Status {
    const operation = readOperation(reader.int(), reader);
    switch (operation.type) {
      case Op.multi:
        return applyMulti(this.tree, operation.steps, header, reply, sizeLimit);
      case Op.setAcl:
        return setAcl(this.tree, operation, header, reply, sizeLimit);
      case Op.reconfig:
        return this.ensemble.reconfigure(operation, reader.strings(), header, reply);
      case Op.closeSession:
        this.#end(header.sessionId);
        return Status.ok;
      default:
        return applyStep(this.tree, operation, header, reply, sizeLimit);
    }
  }

  #createSession(info: SessionInfo, context: MachineContext): Result {
    if (this.sessions.has(info.id)) return null;
    this.#begin(context);
    return this.#put({ ...info, attachment: FIRST_ATTACHMENT });
  }

  #attach(info: SessionInfo, seen: number): Result {
    const session = this.sessions.get(info.id);
    if (session?.digest !== info.digest) return null;
    if (session.attachment !== seen) return false;
    return this.#put({ ...info, attachment: (session.attachment + 1) % 2 ** 31 });
  }

  #expire(id: bigint, attachment: number, context: MachineContext): boolean {
    if (this.sessions.get(id)?.attachment !== attachment) return false;
    this.#begin(context);
    this.#end(id);
    return true;
  }

  #deleteContainer(path: string, maxNeverUsedMs: number, context: MachineContext): boolean {
    const node = this.tree.nodes.get(path);
    if (!node?.isExpired(context.time, maxNeverUsedMs)) return false;
    this.#begin(context);
    this.tree.delete(node);
    return true;
  }

  #configure(lines: readonly string[], context: MachineContext): boolean {
    if (!this.ensemble.acceptsStaticLines(lines)) return false;
    this.#begin(context);
    // A machine is told of no founding before its first command.
    this.ensemble.noteFounding(context.foundedAt, false);
    this.ensemble.set(lines);
    return true;
  }

  #put(session: Session): number {
    this.sessions.set(session.id, { ...session, sequence: 0 });
    this.onSession?.(session.id);
    return session.attachment;
  }

  #end(id: bigint): void {
    for (const node of this.tree.ephemerals.get(id) ?? []) this.tree.delete(node);
    if (this.sessions.delete(id)) this.onSession?.(id);
  }
}
