import { QuorateError } from '../core/errors.js';
import type { StackBase } from '../core/layer.js';
import type { OpenedDirectory, SharedDirectory } from '../storage/open/shared-directory.js';
import type { Storage } from '../storage/types.js';
import type { Timer } from '../util/clock.js';
import type { BaseNode, NodeHeader } from './base-node.js';
import { rivalError } from './cluster/rival-stop.js';
import { isControlHeader } from './io/messages.js';
import { heldDuringRestore, seedOrAbandon } from './storage-setup.js';
import { foreignState, lackingCommits } from './cluster/directory-checks.js';
import { isDirectoryDisk } from './voters/directory-voter.js';

/** A closing holder frees its port before its lock, so the first tries follow each other closely. */
const RETRY_MS = { first: 2, leaderless: 100, withLeader: 1000, afterFailure: 1000 };
/** The log is compacted once it has this many more files than its size explains. */
const MOST_SURPLUS_FILES = 8;

type Node = Omit<BaseNode<NodeHeader>, 'receive'>;

export interface TakeoverHost {
  /** Undefined before the start, and for a moment after a discard. */
  node(): Node | undefined;
  /** Starts a node on the directory, in place of any that runs in memory. */
  startOn(storage: Storage): Node;
}

/**
 * Makes this worker the leader once it gets the lock of the shared directory. The system frees that lock only when its
 * holder can write no more, so there is no election, and the directory has every commit.
 */
export class Takeover {
  /** Why the latest try could not open the directory, if the disk was the reason. */
  diskFailure: string | undefined;
  /** `refused`: this worker holds the lock, so that nobody writes to a directory that lacks what it has in memory. */
  #phase: 'waiting' | 'trying' | 'holding' | 'refused' = 'waiting';
  #openedAtStart: OpenedDirectory | undefined;
  #delayMs = RETRY_MS.first;
  #triedAt = -Infinity;
  #timer: Timer | undefined;

  /** `directory` is undefined for a learner, which never takes it. */
  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'log' | 'whenDone' | 'fail'>,
    private readonly directory: SharedDirectory | undefined,
    private readonly segmentBytes: number,
    private readonly host: TakeoverHost,
  ) {}

  get isHolding(): boolean {
    return this.#phase === 'holding';
  }

  get hasRefused(): boolean {
    return this.#phase === 'refused';
  }

  /** The first try. Resolves to the directory's storage if it succeeds. */
  open(backup: AsyncIterable<Uint8Array> | undefined): Promise<Storage | undefined> {
    const { directory } = this;
    if (!directory) return Promise.resolve(undefined);
    return directory
      .prepare()
      .then(() => this.#tryOpen(directory))
      .then((opened) => {
        this.#openedAtStart = opened;
        if (backup && !opened) throw heldDuringRestore(directory.path);
        return backup && opened && seedOrAbandon(backup, opened.storage);
      })
      .then(
        () => this.#openedAtStart?.storage,
        (error: unknown) =>
          directory.close().then(() => {
            throw error;
          }),
      );
  }

  /** Starts the node if the first try succeeded. Otherwise goes on trying, and returns false. */
  startAsHolder(): boolean {
    if (this.#openedAtStart) this.#lead(this.#openedAtStart);
    else this.trySoon();
    return this.isHolding;
  }

  /** Call when the holder may have gone. */
  trySoon(): void {
    this.#delayMs = RETRY_MS.first;
    this.#triedAt = -Infinity;
    if (this.#phase === 'waiting') this.#schedule(0);
  }

  /** False if the node must not see this message, because it might then follow a leader that lacks the directory. */
  admits(node: Node, sender: string, header: NodeHeader): boolean {
    const { directory } = this;
    if (!directory || !this.isHolding) return isDirectoryDisk(header.from.disk) || isControlHeader(header);
    const error = foreignState(node.cluster, { path: directory.path, term: node.term }, sender, header.from);
    if (error && !node.cluster.configuration) this.stack.whenDone(directory.refuse(), () => undefined);
    if (error) this.stack.fail(error);
    const isFounded = node.cluster.configuration !== undefined && node.cluster.lineage.established;
    return !error && (isFounded || isControlHeader(header));
  }

  close(): Promise<void> {
    return this.directory?.close() ?? Promise.resolve();
  }

  #schedule(delayMs: number): void {
    const { directory } = this;
    this.#timer?.cancel();
    if (directory) this.#timer = this.stack.env.clock.after(delayMs, () => this.#try(directory));
  }

  #wait(): void {
    this.#phase = 'waiting';
    this.#schedule(this.#delayMs);
    this.#delayMs = Math.min(2 * this.#delayMs, RETRY_MS.leaderless);
  }

  #try(directory: SharedDirectory): void {
    const node = this.host.node();
    const now = this.stack.env.clock.now();
    if (!node || node.hasStopped || (node.hasLeader && now - this.#triedAt < RETRY_MS.withLeader))
      return this.#wait();
    this.#phase = 'trying';
    this.#triedAt = now;
    this.stack.whenDone(
      this.#tryOpen(directory),
      (opened) => {
        this.diskFailure = undefined;
        if (opened) this.#takeOver(directory, opened);
        else this.#wait();
      },
      (error) => this.#refuse(directory, error),
    );
  }

  #tryOpen(directory: SharedDirectory): Promise<OpenedDirectory | undefined> {
    return directory.tryOpen().then((opened) => {
      const stopReason = opened?.storage.stopMark.read();
      if (stopReason) throw rivalError(stopReason.toString());
      return opened;
    });
  }

  #takeOver(directory: SharedDirectory, opened: OpenedDirectory): void {
    const node = this.host.node();
    // A restore that is cut short leaves the state machines in pieces. It reads from memory, so it ends by itself.
    if (!node || node.applier.isRestoring)
      return void this.stack.env.clock.after(RETRY_MS.first, () => this.#takeOver(directory, opened));
    if (node.hasStopped) return this.stack.whenDone(directory.close(), () => this.#wait());
    const error = lackingCommits(node, directory.path, opened.storage);
    if (error) this.#refuse(directory, error);
    else this.#lead(opened, node.term);
  }

  #lead({ storage, logFiles }: OpenedDirectory, afterTerm = 0): void {
    this.#phase = 'holding';
    this.stack.log.info({ directory: this.directory?.path }, 'Took the data directory');
    const node = this.host.startOn(storage);
    // With no voters yet, the coordinator's poll decides whether a cluster may be founded.
    if (!node.cluster.configuration) return;
    if (node.hasGivenUpCommits) this.#fork(node, afterTerm);
    else node.takeSeat?.(afterTerm);
    const { log } = node;
    if (logFiles > MOST_SURPLUS_FILES + (2 * log.bytesAfter(log.base.index)) / this.segmentBytes)
      node.applier.compactThrough(log.last.index);
  }

  /** Only a new cluster keeps fencing tokens growing once committed entries have been given up. */
  #fork(node: Node, term: number): void {
    const { name, disk } = node.cluster.self;
    this.stack.log.warn(
      { lastIndex: node.log.last.index },
      'The log was cut, and the committed entries after its end are lost. The group goes on as a new cluster.',
    );
    node.leadFork([{ name, disk }], { term, tokenFloor: 0 });
  }

  /** A failure of the disk says nothing against the directory's contents, and may pass. */
  #retryAfter(directory: SharedDirectory, error: QuorateError): void {
    const message = `${error.message} This worker keeps trying to take the directory over, and still holds the state in memory.`;
    if (message !== this.diskFailure) this.stack.log.error({}, message);
    this.diskFailure = message;
    this.stack.whenDone(directory.close(), () => this.#schedule(RETRY_MS.afterFailure));
  }

  /** A worker that has state stays open, because its memory may be the only good copy. */
  #refuse(directory: SharedDirectory, error: unknown): void {
    const node = this.host.node();
    if (!node || node.applier.committed === 0 || !(error instanceof QuorateError))
      return this.stack.fail(error);
    // A worker of the newer release can use the directory, and must get the lock.
    if (error.code === 'FORMAT_TOO_NEW') return this.stack.fail(error);
    if (error.code === 'DISK_FAILED' || error.code === 'HOST_LIMIT')
      return this.#retryAfter(directory, error);
    this.#phase = 'refused';
    this.stack.whenDone(directory.refuse(), () => undefined);
    node.stopAlone(
      new QuorateError(
        error.code,
        `${error.message} This worker has stopped serving, and still holds the state in memory. To save it, run "quorate backup --local" before you stop the workers.`,
        { cause: error },
      ),
    );
  }
}
