import { endOf } from '../../core/services/consensus.js';
import type { Stack } from '../../core/layer.js';
import type { Member } from '../../core/member.js';
import type { Notice } from '../../core/notice.js';
import type { Log, LogRecord, Snapshots } from '../../storage/types.js';
import {
  fingerprintOf,
  fingerprintsCodec,
  recordsCodec,
  type Fingerprint,
  type PeerState,
  type RepairHeader,
  type RepairHeaders,
} from './messages.js';
import type { NodeEnv } from '../io/node-env.js';
import { SnapshotSender } from '../log/snapshot-transfer.js';
import type { ReplicatedLog } from '../log/replicated-log.js';
import type { Configuration } from '../voters/configuration.js';

const REPLY_BYTES = 2 ** 20;
/** An allowance for the encoded fields of a record, besides its data. */
const RECORD_BYTES = 32;

type Request = RepairHeader<'repairRequest'>;

type Cluster = Pick<Configuration, 'clusterId' | 'voters'>;

/**
 * Whether the requester belongs to `cluster`. A requester that has lost the cluster id is recognised by its disk id.
 */
const isMember = ({ clusterId, disk }: Request, cluster: Cluster | undefined): boolean =>
  clusterId === ''
    ? cluster?.voters.some((voter) => voter.disk === disk) === true
    : clusterId === cluster?.clusterId;

/** The data that a member offers to a damaged peer. The member may be running, or damaged itself. */
export interface RepairSource {
  readonly log: Pick<Log, 'recordAt'>;
  snapshots(): Snapshots | undefined;
  cluster(): Cluster | undefined;
  state(request: Request): PeerState;
  /** Calls back only if this member is the leader, and can replace the peer's log with no loss of committed entries. */
  confirmRefill?(request: Request, confirmed: () => void): void;
}

/** The `RepairSource` of a running member. `confirmLeadership` calls back only if the member is the leader. */
export function sourceOf(
  log: ReplicatedLog,
  confirmLeadership: (confirmed: () => void) => void,
): RepairSource {
  // The requester is in an ancestor cluster. The forced recovery has already given up the commits that we lack.
  const isInAncestorCluster = (request: Request): boolean =>
    log.configuration?.ancestors.some(({ clusterId }) => clusterId === request.clusterId) ?? false;
  return {
    log,
    snapshots: () => log.snapshots,
    cluster: () => log.configuration,
    state: (request) =>
      isMember(request, log.configuration) || isInAncestorCluster(request) ? 'running' : 'foreign',
    confirmRefill(request, confirmed) {
      if (
        isInAncestorCluster(request) ||
        (isMember(request, log.configuration) && log.contains(request.committed))
      )
        confirmLeadership(confirmed);
    },
  };
}

/** Answers the requests of peers that are repairing their data. Never changes this member's data. */
export class RepairServer {
  readonly #senders = new Map<string, SnapshotSender>();

  constructor(
    private readonly stack: Pick<Stack<RepairHeaders>, 'send' | 'drop'>,
    private readonly env: NodeEnv,
    private readonly source: RepairSource,
  ) {}

  receive(sender: Member, header: RepairHeader, payload: Buffer): void {
    if (header.type === 'repairRequest') return this.#onRequest(sender, header, payload);
    const transfer = this.#senders.get(sender.name);
    if (header.type === 'repairStored' && transfer?.transfer === header.transfer)
      transfer.onStored(header.number);
  }

  notice(notice: Notice): void {
    if (notice.type === 'link-reset') this.#endTransfer(notice.name);
  }

  #onRequest(peer: Member, request: Request, payload: Buffer): void {
    const { source, stack } = this;
    const { first, committed, transfer } = request;
    const fingerprints = fingerprintsCodec.decode(payload)?.fingerprints;
    if (!fingerprints) return stack.drop('a malformed request for repair');
    const isSameCluster = isMember(request, source.cluster());
    const sharesCommit = isSameCluster && source.log.recordAt(committed.index)?.term === committed.term;
    // Two logs that share a record are identical up to that record (Log Matching: Raft paper, section 5.3).
    const shared = fingerprints.findLast((fingerprint) => this.#holds(fingerprint));
    const agreedIndex = Math.max(sharesCommit ? committed.index : 0, shared?.index ?? 0);
    const snapshots = isSameCluster ? source.snapshots() : undefined;
    const snapshotIndex = snapshots?.latest?.position.index ?? 0;
    stack.send(
      peer,
      'link',
      { type: 'repairReply', first, agreedIndex, snapshotIndex, state: source.state(request) },
      recordsCodec.encode({ records: this.#recordsFor(request) }),
    );
    source.confirmRefill?.(request, () => stack.send(peer, 'link', { type: 'refillOffer', first }));

    if (transfer === this.#senders.get(peer.name)?.transfer) return;
    this.#endTransfer(peer.name);
    if (transfer === 0 || !snapshots?.latest) return;
    const sender = new SnapshotSender(this.env, snapshots, transfer, (piece, chunks) =>
      stack.send(peer, 'link', { type: 'repairSnapshot', piece }, chunks),
    );
    this.#senders.set(peer.name, sender);
  }

  #holds({ index, term, time, checksum }: Fingerprint): boolean {
    const own = this.source.log.recordAt(index);
    return (
      own?.index === index &&
      own.term === term &&
      own.time === time &&
      fingerprintOf(own).checksum === checksum
    );
  }

  #recordsFor({ first, last }: Request): LogRecord[] {
    const records: LogRecord[] = [];
    for (let index = first, bytes = 0; index <= last;) {
      const record = this.source.log.recordAt(index);
      if (record?.index !== index) break;
      bytes += record.data.length + RECORD_BYTES;
      if (bytes > REPLY_BYTES && records.length > 0) break;
      records.push(record);
      index = endOf(record) + 1;
    }
    return records;
  }

  #endTransfer(name: string): void {
    this.#senders.get(name)?.end();
    this.#senders.delete(name);
  }
}
