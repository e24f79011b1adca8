import { QuorateError } from '../../core/errors.js';
import type { Stack } from '../../core/layer.js';
import type { Member } from '../../core/member.js';
import type { Notice } from '../../core/notice.js';
import type { Link } from '../../core/services/delivery.js';
import type { Gap } from '../../storage/log/damaged-log.js';
import type { DamagedStorage } from '../../storage/open/damaged-storage.js';
import { LOSS_CURE } from '../../storage/errors.js';
import type { Repairable } from '../../storage/open/open-repairable.js';
import type { LogRecord, Snapshots, Storage } from '../../storage/types.js';
import { describeMissing } from '../cluster/bootstrap.js';
import { decodeCommitMark } from '../log/commit-mark.js';
import { metaOf, RecordKind, configurationCodec } from '../log/records.js';
import {
  fingerprintOf,
  fingerprintsCodec,
  recordsCodec,
  type PeerState,
  type RepairHeader,
  type RepairHeaders,
} from './messages.js';
import { RepairServer } from './repair-server.js';
import { NodeEnv } from '../io/node-env.js';
import { SNAPSHOT_STALL_MS, SnapshotReceiver, type Piece } from '../log/snapshot-transfer.js';
import { majorityOf, namesOf, type Voter } from '../voters/configuration.js';

const ASK_INTERVAL_MS = 200;
const STALLED_AFTER_MS = 2000;
/** Long enough for other stalled members to hear that this member is stalled too, and for a learner to be found. */
const GIVE_UP_AFTER_MS = 5000;
/** Stands for the end of the log, in a request. */
const NO_LIMIT = 2 ** 52;

interface Transfer {
  readonly number: number;
  readonly from: string;
  readonly snapshots: Snapshots;
  receiver?: SnapshotReceiver;
}

interface KnownCluster {
  readonly clusterId: string;
  readonly voters: readonly Voter[];
  readonly voterNames: readonly string[];
  /** This member is the only voter, and its commit mark knows of no other disk that holds the log. */
  readonly isAlone: boolean;
}

/** The cluster and its voters, as far as the readable part of a damaged directory shows them. */
function knownClusterOf(storage: DamagedStorage, self: string, founders: readonly string[]): KnownCluster {
  const snapshot = storage.snapshots?.latest ?? storage.snapshotHeading;
  let latest: LogRecord | undefined;
  for (const record of storage.log.records())
    if (record.kind === RecordKind.voters && record.index > (latest?.index ?? snapshot?.position.index ?? 0))
      latest = record;
  const known = latest ? configurationCodec.decode(latest.data) : snapshot && metaOf(snapshot)?.voters;
  const mark = decodeCommitMark(storage.commitMark);
  // Prefer the commit mark's cluster id, because the log may have lost the start of a fork. But the
  // mark is saved only once a second, so it may still name an ancestor.
  const isMarkBehind = known?.ancestors.some(({ clusterId }) => clusterId === mark.clusterId);
  const voterNames = known ? namesOf(known) : founders;
  return {
    clusterId: mark.clusterId === '' || isMarkBehind ? (known?.clusterId ?? '') : mark.clusterId,
    voters: known?.voters ?? [],
    voterNames,
    isAlone: voterNames.length === 1 && voterNames[0] === self && mark.acknowledged.length <= 1,
  };
}

/**
 * Runs in place of the protocol while the log or the snapshot is damaged. The member neither votes
 * nor serves. It fetches the missing data from its peers, and answers their repair requests too.
 * See "Protocol-Aware Recovery for Consensus-Based Storage" (Alagappan and others, 2018).
 */
export class Repair {
  readonly #storage: DamagedStorage;
  readonly #env: NodeEnv;
  readonly #link: Link;
  readonly #server: RepairServer;
  #cluster: KnownCluster;
  /** What each peer has said about the start of the first gap. */
  readonly #replies = new Map<string, RepairHeader<'repairReply'>>();
  #hasRefillOffer = false;
  #transfer: Transfer | undefined;
  #transfers = 0;
  #isPreparing = false;
  #progressedAt = 0;
  #hopelessSince: number | undefined;
  /** Set while the repair runs. */
  #ended: ((storage: Storage) => void) | undefined;
  #reopened: Promise<Storage> | undefined;

  constructor(
    private readonly stack: Stack<RepairHeaders>,
    private readonly directory: Repairable,
    private readonly founders: readonly string[],
  ) {
    const storage = (this.#storage = directory.damaged);
    this.#env = new NodeEnv(stack);
    this.#link = stack.service('link');
    this.#cluster = knownClusterOf(storage, stack.name, founders);
    this.#server = new RepairServer(stack, this.#env, {
      log: storage.log,
      snapshots: () => storage.snapshots,
      cluster: () => this.#cluster,
      state: () => this.#state,
    });
  }

  /** Whether there is anyone to ask. */
  get hasPeers(): boolean {
    return !this.#cluster.isAlone && !this.stack.service('transport').isolated;
  }

  get whyWaiting(): string {
    const missing = this.#others.filter((name) => !this.#replies.has(name));
    return [
      `${this.#problem} This member neither votes nor serves until it has ${this.#wanted} from another.`,
      ...(missing.length > 0 ? [describeMissing(missing)] : []),
      `Should no copy be left, there are two ways on. ${LOSS_CURE}`,
    ].join(' ');
  }

  /** `ended` is called once the log is complete, or once a leader has offered to resend the missing part. */
  start(ended: (storage: Storage) => void): void {
    this.#ended = ended;
    this.#progressedAt = this.#now;
    this.stack.log.warn({}, this.whyWaiting);
    this.#env.every(ASK_INTERVAL_MS, () => this.#tick());
  }

  receive(sender: Member, header: RepairHeader, payload: Buffer): void {
    const { gap } = this.#storage.log;
    if (!this.#ended) return;
    if (header.type === 'repairReply') {
      if (header.first === gap?.first) this.#onReply(sender, header, payload);
    } else if (header.type === 'refillOffer') this.#hasRefillOffer ||= header.first === gap?.first;
    else if (header.type === 'repairSnapshot') this.#onPiece(sender, header.piece, payload);
    else this.#server.receive(sender, header, payload);
  }

  notice(notice: Notice): void {
    if (!this.#ended) return;
    this.#server.notice(notice);
    if (notice.type === 'link-reset' && notice.name === this.#transfer?.from) this.#abandonTransfer();
  }

  close(): Promise<void> {
    // A failure to reopen has stopped the member already.
    const closed = this.#reopened?.then(
      (storage) => storage.close(),
      () => undefined,
    );
    return Promise.all([this.#storage.close(), closed]).then(() => undefined);
  }

  get #now(): number {
    return this.stack.env.clock.now();
  }

  get #others(): string[] {
    return this.#cluster.voterNames.filter((name) => name !== this.stack.name);
  }

  get #state(): PeerState {
    return this.#transfer || this.#now - this.#progressedAt < STALLED_AFTER_MS ? 'repairing' : 'stalled';
  }

  get #problem(): string {
    return `${this.directory.damage.path} ${this.directory.damage.problem}.`;
  }

  get #wanted(): string {
    const { gap } = this.#storage.log;
    if (!gap) return 'the rest';
    if (gap.first === gap.last) return `the entry at index ${gap.first}`;
    return `the entries from index ${gap.first} ${gap.last === Infinity ? 'on' : `to ${gap.last}`}`;
  }

  #tick(): void {
    const { log } = this.#storage;
    const gap = log.gap as Gap;
    if (this.#transfer && this.#now - this.#progressedAt > SNAPSHOT_STALL_MS) this.#abandonTransfer();
    if (!this.#transfer && !this.#isPreparing) {
      const [holder] = [...this.#replies].find(([, { snapshotIndex }]) => this.#helps(snapshotIndex)) ?? [];
      // Take the leader's offer if no snapshot helps. A snapshot cannot close a gap whose end is unknown.
      if (this.#hasRefillOffer && (holder === undefined || gap.last === Infinity)) return this.#end();
      if (holder !== undefined) this.#fetchSnapshot(holder);
    }
    // `peer` starts a search for a voter that is not connected.
    for (const name of this.#others) this.#link.peer(name);
    for (const peer of this.#link.peers()) this.#ask(peer);
    this.#giveUpIfHopeless();
  }

  #helps(snapshotIndex: number): boolean {
    const { log, snapshots } = this.#storage;
    return (
      snapshotIndex >= (log.gap as Gap).first && snapshotIndex > (snapshots?.latest?.position.index ?? 0)
    );
  }

  #ask(peer: Member): void {
    const { log, diskId } = this.#storage;
    const { first, last } = log.gap as Gap;
    if (!this.#link.hasRoom(peer.name)) return;
    this.stack.send(
      peer,
      'link',
      {
        type: 'repairRequest',
        first,
        last: Math.min(last, NO_LIMIT),
        clusterId: this.#cluster.clusterId,
        disk: diskId,
        committed: log.committed,
        transfer: this.#transfer?.from === peer.name ? this.#transfer.number : 0,
      },
      fingerprintsCodec.encode({ fingerprints: log.samplesAfter(last).map(fingerprintOf) }),
    );
  }

  #onReply(sender: Member, reply: RepairHeader<'repairReply'>, payload: Buffer): void {
    const records = recordsCodec.decode(payload)?.records;
    if (!records?.every(({ count, kind }) => count > 0 && count === count >>> 0 && kind === (kind & 0xff)))
      return this.stack.drop('a malformed reply about a repair');
    const taken = records.filter((record) => this.#storage.log.fill({ ...record }, reply.agreedIndex));
    if (taken.length === 0) return void this.#replies.set(sender.name, reply);
    this.#progressed(taken.some(({ kind }) => kind === RecordKind.voters));
    if (this.#ended) this.#ask(sender);
  }

  #fetchSnapshot(from: string): void {
    this.#isPreparing = true;
    this.#env.whenDone(this.#storage.prepareForSnapshot(), (snapshots) => {
      this.#isPreparing = false;
      this.#progressedAt = this.#now;
      this.#transfer = { number: ++this.#transfers, from, snapshots };
    });
  }

  #onPiece(sender: Member, piece: Piece, payload: Buffer): void {
    const transfer = this.#transfer;
    if (transfer?.from !== sender.name || transfer.number !== piece.transfer) return;
    transfer.receiver ??= new SnapshotReceiver(this.#env, transfer.snapshots, {
      stored: ({ number }) => {
        this.#progressedAt = this.#now;
        this.stack.send(sender, 'link', { type: 'repairStored', transfer: transfer.number, number });
      },
      complete: ({ position }) => {
        if (this.#transfer === transfer) this.#abandonTransfer();
        this.#storage.log.cover(position);
        this.#progressed(true);
      },
    });
    // A peer that has ended its own repair begins again with the first piece.
    transfer.receiver.receive(piece, payload);
  }

  #abandonTransfer(): void {
    this.#transfer?.receiver?.abandon();
    if (this.#transfer) this.#replies.delete(this.#transfer.from);
    this.#transfer = undefined;
  }

  #progressed(mayHaveNewVoters: boolean): void {
    this.#progressedAt = this.#now;
    this.#replies.clear();
    this.#hasRefillOffer = false;
    this.#hopelessSince = undefined;
    if (mayHaveNewVoters) this.#cluster = knownClusterOf(this.#storage, this.stack.name, this.founders);
    if (!this.#storage.log.gap) this.#end();
  }

  /**
   * Throws if no repair is possible. A silent voter may hold the data, so every voter must have
   * replied. Too few of them must be running to elect a leader.
   */
  #giveUpIfHopeless(): void {
    const { voterNames: voters } = this.#cluster;
    const states = this.#others.map((name) => this.#replies.get(name)?.state);
    const isHopeless =
      voters.length > 0 &&
      this.#state === 'stalled' &&
      states.every((state) => state !== undefined && state !== 'repairing') &&
      states.filter((state) => state === 'running').length < majorityOf(voters.length);
    this.#hopelessSince = isHopeless ? (this.#hopelessSince ?? this.#now) : undefined;
    if (this.#now - (this.#hopelessSince ?? Infinity) < GIVE_UP_AFTER_MS) return;
    throw new QuorateError(
      'DATA_DAMAGED',
      `${this.#problem} None of the voters (${voters.join(', ')}) has an intact copy of ${this.#wanted}, which may have been acknowledged. ${LOSS_CURE}`,
      { cause: this.directory.damage },
    );
  }

  #end(): void {
    const ended = this.#ended;
    this.#ended = undefined;
    this.#env.stop();
    this.stack.log.warn(
      {},
      this.#storage.log.gap
        ? `No member could give ${this.#wanted}, so the leader will send the log again from there. The old files are kept as "damaged-*". Check this disk, and then remove them.`
        : 'The damaged data has been repaired from other members. Check this disk.',
    );
    this.#reopened = this.directory.reopen();
    this.stack.whenDone(this.#reopened, (storage) => ended?.(storage));
  }
}
