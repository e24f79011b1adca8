import { Op, Status } from '../../protocol/codes.js';
import { JuteWriter } from '../../protocol/jute.js';
import { LOCAL, liveServers } from '../../state/commands.js';
import { STATUS_OFFSET, type ZooKeeperMachine } from '../../state/machine.js';
import { createsEphemeral, readOperation } from '../../state/operations.js';
import { READS, restoreWatches } from './reads.js';
import { isFatal, type Request } from '../connections/request.js';
import type { Backend } from '../backend.js';
import type { Connection } from '../connections/connection.js';
import type { QuorumMonitor } from '../ensemble/quorum-monitor.js';
import type { Role } from '../role.js';
import type { SessionTracker } from '../sessions/session-tracker.js';

type Processor = (request: Request, connection: Connection) => void;
type Stage = (next: Processor) => Processor;
type Quorum = Pick<QuorumMonitor, 'liveServers' | 'whenVotersMatch'>;

const commands = new JuteWriter(32 * 1024);

/** Makes a write into a command that every replica can decide alone: the request, and who made it. */
const prepareStage =
  (sessions: Pick<SessionTracker, 'upgrade'>, quorum: Quorum): Stage =>
  (next) =>
  (request, connection) => {
    if (!request.isWrite || request.status !== undefined) return next(request, connection);
    const { body } = request;
    const { session } = connection;
    const opcodeAt = body.position - 4;
    const operation = readOperation(request.type, body);
    if (session?.attachment === LOCAL) {
      if (request.type === Op.closeSession) request.status = Status.ok;
      else if (createsEphemeral(operation)) sessions.upgrade(connection, session);
    }
    commands.raw(connection.header).raw(body.source.subarray(opcodeAt, body.position));
    if (request.type === Op.reconfig) {
      commands.raw(liveServers(quorum.liveServers));
      // The operator may stop a removed server as soon as this is answered.
      request.holdReply = quorum.whenVotersMatch.bind(quorum);
    }
    request.bytes = commands.take();
    next(request, connection);
  };

/** Hands a write or a `sync` to REPLICA, which gets it to the leader once and in order, whoever that comes to be. */
const proposeStage =
  (backend: Pick<Backend, 'call'>): Stage =>
  (next) =>
  (request, connection) => {
    const { needsLeader, isWrite } = request;
    request.isPending = needsLeader;
    if (needsLeader && !isWrite) backend.call(request);
    // It joins the connection's queue first, since a write that is refused at once closes the connection.
    next(request, connection);
    if (needsLeader && isWrite) connection.commands.add(request);
  };

/** Holds a request until it has been applied here, and all before it on its connection have been answered. */
const commit: Stage = (next) => (request, connection) => connection.requests.add(request, next);

const refuseWrites: Stage = (next) => (request, connection) => {
  if (request.needsLeader) request.status = request.type === Op.closeSession ? Status.ok : Status.notReadOnly;
  next(request, connection);
};

/** Sends a write's outcome, or answers a read from the tree as it is now. */
const finalProcessor =
  (machine: () => ZooKeeperMachine, sessions: Pick<SessionTracker, 'closed'>): Processor =>
  (request, connection) => {
    const { outcome, type } = request;
    const { tree } = machine();
    if (request.status === undefined && (type === Op.setWatches || type === Op.setWatches2))
      restoreWatches(request, connection, tree);

    const reply = connection.output.begin(request.xid);
    const read = READS.get(type);
    let status: number;
    if (outcome) {
      reply.raw(outcome);
      status = outcome.readInt32BE(STATUS_OFFSET);
    } else {
      const statusAt = reply.long(tree.zxid).length;
      reply.int(Status.ok);
      status = request.status ?? read?.(request, connection, tree, reply) ?? Status.unimplemented;
      reply.overwriteInt(statusAt, status);
    }
    connection.output.end();
    connection.stats.answered(request);
    if (type === Op.closeSession && status === Status.ok) sessions.closed(connection);
    else if (isFatal(status) || (!read && !request.isWrite)) connection.close();
  };

/** The way of a request through a server of each role. */
export function createChains(
  backend: Pick<Backend, 'call'>,
  machine: () => ZooKeeperMachine,
  sessions: Pick<SessionTracker, 'upgrade' | 'closed'>,
  quorum: Quorum,
): Readonly<Record<Role, Processor>> {
  const prepare = prepareStage(sessions, quorum);
  const propose = proposeStage(backend);
  const final = finalProcessor(machine, sessions);
  // Off the leader, a proposal travels to it.
  const forward: Stage = (next) => prepare(propose(next));
  // With no peers, a proposal is committed once our own disk has it.
  const sync: Stage = (next) => propose(commit(next));
  return {
    standalone: prepare(sync(final)),
    leader: prepare(propose(commit(final))),
    follower: forward(commit(final)),
    observer: forward(commit(final)),
    'read-only': refuseWrites(final),
  };
}
