import { NO_BYTES } from '../../../core/message.js';
import { Op, Status } from '../../protocol/codes.js';
import { JuteSkimmer } from '../../protocol/jute.js';
import { LOCAL, liveServers } from '../../state/commands.js';
import type { ZooKeeperMachine } from '../../state/machine.js';
import { createsEphemeral, readOperation } from '../../state/operations.js';
import type { Tree } from '../../state/tree.js';
import { READS, restoreWatches } from './reads.js';
import { isFatal, type Request } from '../connections/request.js';
import type { Backend } from '../backend.js';
import { callTo } from '../commands/call.js';
import type { Connection } from '../connections/connection.js';
import type { QuorumMonitor } from '../ensemble/quorum-monitor.js';
import type { Role } from '../role.js';
import type { SessionTracker } from '../sessions/session-tracker.js';

type Processor = (request: Request, connection: Connection) => void;
type Stage = (next: Processor) => Processor;
type Quorum = Pick<QuorumMonitor, 'liveServers' | 'whenVotersMatch'>;

function release(request: Request, connection: Connection): void {
  request.isPending = false;
  connection.advance();
}

/** Checks that every replica will be able to read a write, and adds what they need to decide it alone. */
const prepareStage =
  (sessions: Pick<SessionTracker, 'upgrade'>, quorum: Quorum): Stage =>
  (next) =>
  (request, connection) => {
    if (!request.isWrite || request.status !== undefined) return next(request, connection);
    const { body } = request;
    const { session } = connection;
    const skimmer = new JuteSkimmer(body.source, body.position, body.end);
    const operation = readOperation(request.type, skimmer);
    body.position = skimmer.position;
    if (session?.attachment === LOCAL) {
      if (request.type === Op.closeSession) request.status = Status.ok;
      else if (createsEphemeral(operation)) sessions.upgrade(connection, session);
    }
    if (request.type === Op.reconfig) {
      request.appendix = liveServers(quorum.liveServers);
      // The operator may stop a removed server as soon as this is answered.
      request.holdReply = () => quorum.whenVotersMatch(() => release(request, connection));
    }
    next(request, connection);
  };

/** Hands a write or a `sync` to REPLICA, which gets it to the leader once and in order, whoever that comes to be. */
const proposeStage =
  (backend: Pick<Backend, 'call'>): Stage =>
  (next) =>
  (request, connection) => {
    const { needsLeader, isWrite } = request;
    request.isPending = needsLeader;
    if (needsLeader && !isWrite) {
      // REPLICA runs a query behind the commands that it was given earlier, and ahead of later ones.
      connection.commands.endBatch();
      request.query = callTo('query', NO_BYTES, {
        resolve: () => release(request, connection),
        reject: (error) => connection.abort(error.message),
      });
      backend.call(request.query);
    }
    // It joins the connection's queue first, since a write that is refused at once closes the connection.
    next(request, connection);
    if (needsLeader && isWrite) connection.commands.addWrite(connection, connection.header, request);
  };

/** Holds a request until it has been applied here, and all before it on its connection have been answered. */
const commit: Stage = (next) => (request, connection) => {
  // An earlier stage may have sent a command that was refused at once. Nothing would take this request out again.
  if (connection.phase !== 'closed') connection.requests.add(request, next);
};

const refuseWrites: Stage = (next) => (request, connection) => {
  if (request.needsLeader) request.status = request.type === Op.closeSession ? Status.ok : Status.notReadOnly;
  next(request, connection);
};

/** Answers a request that has not been through the log. */
function answerLocally(request: Request, connection: Connection, tree: Tree): Status {
  const { type } = request;
  if (request.status === undefined && (type === Op.setWatches || type === Op.setWatches2))
    restoreWatches(request, connection, tree);
  const reply = connection.output.begin(request.xid);
  const statusAt = reply.long(tree.zxid).length;
  reply.int(Status.ok);
  const status =
    request.status ?? READS.get(type)?.(request, connection, tree, reply) ?? Status.unimplemented;
  reply.overwriteInt(statusAt, status);
  connection.output.end();
  return status;
}

/** Sends a write's outcome, or answers a read from the tree as it is now. */
const finalProcessor =
  (machine: () => ZooKeeperMachine, sessions: Pick<SessionTracker, 'closed'>): Processor =>
  (request, connection) => {
    const { outcome, type } = request;
    if (outcome) connection.output.addWriteReply(request.xid, outcome);
    const status = outcome ? (request.status as Status) : answerLocally(request, connection, machine().tree);
    connection.stats.answered(request);
    if (type === Op.closeSession && status === Status.ok) sessions.closed(connection);
    else if (isFatal(status) || (status !== Status.ok && !request.isWrite && !READS.has(type)))
      connection.close();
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
