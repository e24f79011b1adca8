import { Op, Status } from '../protocol/codes.js';
import { JuteWriter } from '../protocol/jute.js';
import { LOCAL, liveServers } from '../state/commands.js';
import { STATUS_OFFSET } from '../state/machine.js';
import { createsEphemeral, readOperation } from '../state/operations.js';
import { READS, restoreWatches } from './reads.js';
import { isFatal, type Request } from './request.js';

export type Role = 'standalone' | 'leader' | 'follower' | 'observer' | 'read-only';

export type Processor = (request: Request) => void;
type Stage = (next: Processor) => Processor;

const commands = new JuteWriter(32 * 1024);

/** Makes a write into a command that every replica can decide alone: the request, and who made it. */
const prepare: Stage = (next) => (request) => {
  if (!request.isWrite || request.verdict !== undefined) return next(request);
  const { body, connection } = request;
  const { service, session } = connection;
  const opcodeAt = body.position - 4;
  const operation = readOperation(request.type, body);
  if (session?.attachment === LOCAL) {
    if (request.type === Op.closeSession) request.verdict = Status.ok;
    else if (createsEphemeral(operation)) service.sessions.upgrade(connection, session);
  }
  commands.raw(connection.head).raw(body.source.subarray(opcodeAt, body.position));
  if (request.type === Op.reconfig) commands.raw(liveServers(service.liveServers));
  request.bytes = commands.take();
  next(request);
};

/** Hands a write or a `sync` to REPLICA, which gets it to the leader once and in order, whoever that comes to be. */
const propose: Stage = (next) => (request) => {
  const { connection, needsLeader, isWrite } = request;
  request.isPending = needsLeader;
  if (needsLeader && !isWrite) connection.service.replication.call(request);
  // It joins the connection's order first, since a write that is refused at once closes the connection.
  next(request);
  if (needsLeader && isWrite) connection.commands.add(request);
};

/** Holds a request until it has been applied here, and all before it on its connection have been answered. */
const commit: Stage = (next) => (request) => request.connection.order.add(request, next);

/** Off the leader, a proposal travels to it. */
const forward: Stage = (next) => prepare(propose(next));

/** With no peers, a proposal is committed once our own disk has it. */
const sync: Stage = (next) => propose(commit(next));

const refuseWrites: Stage = (next) => (request) => {
  if (request.needsLeader)
    request.verdict = request.type === Op.closeSession ? Status.ok : Status.notReadOnly;
  next(request);
};

/** Sends a write's outcome, or answers a read from the tree as it is now. */
const final: Processor = (request) => {
  const { connection, outcome, verdict, type } = request;
  const { tree } = connection.service.machine;
  if (verdict === undefined && (type === Op.setWatches || type === Op.setWatches2))
    restoreWatches(request, tree);

  const reply = connection.output.begin(request.xid);
  const read = READS.get(type);
  let status: number;
  if (outcome) {
    reply.raw(outcome);
    status = outcome.readInt32BE(STATUS_OFFSET);
  } else {
    const statusAt = reply.long(tree.zxid).length;
    reply.int(Status.ok);
    status = verdict ?? read?.(request, tree, reply) ?? Status.unimplemented;
    reply.overwriteInt(statusAt, status);
  }
  connection.output.end();
  connection.traffic.answered(request);
  if (type === Op.closeSession && status === Status.ok) connection.service.sessions.closed(connection);
  else if (isFatal(status) || (!read && !request.isWrite)) connection.close();
};

/** The way of a request through a server of each role. */
export const CHAINS: Readonly<Record<Role, Processor>> = {
  standalone: prepare(sync(final)),
  leader: prepare(propose(commit(final))),
  follower: forward(commit(final)),
  observer: forward(commit(final)),
  'read-only': refuseWrites(final),
};
