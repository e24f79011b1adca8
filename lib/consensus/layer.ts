import { takeBackup } from './admin/backups.js';
import { AdminRequests } from './admin/admin-requests.js';
import type {
  Consensus,
  ConsensusStatus,
  VoterPolicy,
  ReplicatedState,
  ConsensusControl,
} from '../core/services/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Layer, Stack, StackBase } from '../core/layer.js';
import type { VariantOf, Variants } from '../core/schema.js';
import { openRepairable } from '../storage/open/open-repairable.js';
import type { Storage } from '../storage/types.js';
import type { BaseNode, NodeHeader, NodeSetup } from './base-node.js';
import { Timings } from './io/timings.js';
import { checkMemberName, directoryOf, sharedDirectoryOf, type ConsensusOptions } from './options.js';
import { isRepairHeader, type RepairHeaders } from './repair/messages.js';
import { RepairServer, sourceOf } from './repair/repair-server.js';
import { Repair } from './repair/repair.js';
import { rivalError } from './cluster/rival-stop.js';
import { Takeover } from './takeover.js';
import { seedOrAbandon, sharedDirectoryFor, storageArguments, storageFor } from './storage-setup.js';

/** The status while no node runs: during a repair, or for a moment after a discard. */
const NO_NODE: ConsensusStatus = {
  role: 'learner',
  leader: undefined,
  term: 0,
  commitIndex: 0,
  appliedIndex: 0,
  snapshotIndex: 0,
  snapshotBytes: 0,
  logBytes: 0,
  voters: [],
  vacantSeats: [],
  failuresTolerated: undefined,
  clusterId: undefined,
};

const badOption = (message: string): QuorateError => new QuorateError('BAD_OPTION', message);

function foundersOf(
  protocol: string,
  stack: StackBase,
  { members, learner, storage }: ConsensusOptions,
  policy: VoterPolicy | undefined,
): readonly string[] {
  if (policy && (members || storage !== 'memory')) {
    throw badOption(
      `PRIMARY chooses the voters, and gives no member a disk of its own. Give ${protocol} storage="memory", and no "members".`,
    );
  }
  // A learner uses `members` only to find the cluster. Leaving out its own name keeps it from founding one.
  if (policy || learner) return members?.filter((name) => name !== stack.name) ?? [];
  if (members) return members;
  if (stack.service('transport').isolated) return [stack.name];
  throw badOption(`${protocol} needs "members": the names of the voters, such as A,B,C.`);
}

/** The part of a consensus layer that RAFT and ZAB share: the storage, the node's lifecycle and the service. */
export function consensusLayer<H extends Variants>(
  protocol: string,
  stack: StackBase,
  options: ConsensusOptions,
  createNode: (setup: NodeSetup) => BaseNode<VariantOf<H> & NodeHeader>,
): Layer<H> {
  checkMemberName(protocol, stack.name, options);
  // The cast is safe because each protocol declares its header with `withRepair`.
  const repairStack = stack as Stack<RepairHeaders>;
  const requests = new AdminRequests();
  const timings = new Timings(stack.env.clock);
  let machines: ReplicatedState | undefined;
  let policy: VoterPolicy | undefined;
  let backup: AsyncIterable<Uint8Array> | undefined;
  let setup: Pick<NodeSetup, 'founders' | 'machines'>;
  let storage: Storage;
  /** Set while a damaged directory is being repaired. There is no storage and no node until then. */
  let repair: Repair | undefined;
  let repairServer: RepairServer | undefined;
  /** Undefined before the start, and for a moment after a discard. */
  let node: BaseNode<VariantOf<H> & NodeHeader> | undefined;
  /** Set in an elastic group whose workers share a data directory. */
  let takeover: Takeover | undefined;
  let discardedFloor = 0;
  let isLeaving = false;

  const observers = options.observers ?? [];
  const isObserver = (): boolean => {
    if (takeover) return !takeover.isHolding;
    return policy ? options.learner : observers.includes(stack.name);
  };

  function startNode(opened: Storage): BaseNode<VariantOf<H> & NodeHeader> {
    storage = opened;
    const isHolding = takeover?.isHolding ?? false;
    const disk = policy && !isHolding ? policy.newDiskId() : storage.diskId;
    const started = (node = createNode({
      ...setup,
      self: { name: stack.name, disk, isObserver: isObserver(), isLeaving },
      options: isHolding ? { ...options, storage: 'disk' } : options,
      handover: node?.handOver(),
      storage,
      requests,
      timings,
      observers,
      policy,
    }));
    repair = undefined;
    const source = sourceOf(started.log, (confirmed) => started.leader?.confirmRead(confirmed));
    repairServer = new RepairServer(repairStack, started.env, source);
    return started;
  }

  function createTakeover(): Takeover {
    if (protocol !== 'RAFT')
      throw badOption(`Only RAFT can share a data_dir among workers, not ${protocol}.`);
    if (options.learner && backup)
      throw badOption('A learner never writes to data_dir. Restore at a worker that is no learner.');
    const directory = options.learner ? undefined : sharedDirectoryFor(protocol, stack, options);
    return new Takeover(stack, directory, options.segment_size, {
      node: () => node,
      startOn(opened) {
        // The storage in memory is not closed, because a backup may still be reading its snapshot.
        const started = startNode(opened);
        setup.machines.holdDirectory(directory?.path);
        setup.machines.leaderChanged();
        return started;
      },
    });
  }

  const notRunning = (): QuorateError => new QuorateError('NOT_CONNECTED', 'This member has no state yet.');

  const control: ConsensusControl = {
    get neverVotes() {
      return node?.cluster.self.isObserver ?? false;
    },
    logSummary: () => node?.logSummary(discardedFloor),
    voters: () => node?.cluster.oldAndNewVoters ?? [],
    hasLeader: () => node?.hasLeader ?? false,
    found(voters, after) {
      if (!takeover || takeover.isHolding) node?.leadFork(voters, after);
    },
    hasWaitedForExistingCluster: (search, count) =>
      node?.bootstrap.hasWaitedForExistingCluster(search, count) ?? false,
    reviewCommitAndVoters() {
      node?.leader?.advanceCommit();
      node?.leader?.reviewVoters();
    },
    retire() {
      node?.leader?.resign();
      node?.env.stop();
      node = undefined;
    },
    announceLeaving() {
      isLeaving = true;
      if (node) node.cluster.self.isLeaving = true;
    },
    discard() {
      if (!node || takeover?.isHolding || takeover?.hasRefused) return;
      discardedFloor = Math.max(discardedFloor, node.log.configuration?.tokenFloor ?? 0);
      node.abandon();
      node = repairServer = undefined;
      setup.machines.reset();
      stack.whenDone(
        storage.close().then(() => storageFor(protocol, stack, options)),
        startNode,
      );
    },
  };

  const consensus: Consensus = {
    directory: options.storage === 'disk' ? directoryOf(stack.name, options) : undefined,
    sharedDirectory: sharedDirectoryOf(options),
    livesInSharedDirectory: () => takeover !== undefined || (node?.cluster.hasDirectoryVoter ?? false),
    attach: (state) => void (machines = state),
    status: () => node?.status() ?? NO_NODE,
    followers: () =>
      Array.from(node?.leader?.tracker.followers.values() ?? [], ({ name, match }) => ({
        name,
        lag: Math.max(0, (node?.applier.committed ?? 0) - match),
      })),
    histograms: timings,
    canVote: () => node !== undefined && node.cluster.isVoter && !node.log.store.mayBeShort,
    whyLeaderless: () =>
      takeover?.diskFailure ??
      node?.diagnosis.whyLeaderless() ??
      repair?.whyWaiting ??
      'This member is starting again, empty.',
    awaitsPromotion() {
      if (!node) return true;
      if (consensus.livesInSharedDirectory()) return false;
      const { isVoter, voterNames } = node.cluster;
      return !isVoter && (voterNames.includes(stack.name) || (policy?.hasRoomAmong(voterNames) ?? false));
    },
    propose: (data, count) => node?.leader?.propose(data, count) ?? false,
    time: () => node?.leader?.clock.now() ?? 0,
    confirmRead: (confirmed) => node?.leader?.confirmRead(confirmed),
    expedite: (member) => node?.leader?.expedite(member),
    unappliedBatches: (index) => node?.applier.unappliedBatches(index),
    request(request, ended) {
      node?.admin.resendSoon();
      return requests.add(request, ended);
    },
    found(ended) {
      if (!node) throw notRunning();
      return node.bootstrap.request(ended);
    },
    recover: (commit, ended) => (node ? node.recovery.begin(commit, ended) : ended(notRunning())),
    takeSnapshot: (ended) =>
      node ? node.applier.snapshotNow((error) => ended(error !== undefined)) : ended(true),
    backup: (ready) =>
      node ? takeBackup(stack.env.random, node.applier, () => storage.snapshots, ready) : ready(notRunning()),
    restoreFrom: (source) => void (backup = source),
    manageVoters(given) {
      policy = given;
      return control;
    },
  };

  return {
    services: { consensus },
    async open() {
      if (!machines)
        throw new QuorateError(
          'MISSING_SERVICE',
          `Nothing uses the log of ${protocol}. Add REPLICA above it.`,
        );
      setup = { founders: foundersOf(protocol, stack, options, policy), machines };
      if (policy && consensus.sharedDirectory !== undefined) {
        takeover = createTakeover();
        storage = (await takeover.open(backup)) ?? (await storageFor(protocol, stack, options));
        return undefined;
      }
      const opened = await openRepairable(...storageArguments(protocol, stack, options));
      if ('damage' in opened) {
        repair = new Repair(repairStack, opened, setup.founders);
        if (repair.hasPeers && !backup) return undefined;
        await repair.close();
        throw opened.damage;
      }
      storage = opened;
      const stopReason = storage.stopMark.read();
      if (stopReason) {
        await storage.close();
        throw rivalError(stopReason.toString());
      }
      if (backup) await seedOrAbandon(backup, storage);
      return undefined;
    },
    start() {
      if (repair) return repair.start(startNode);
      if (!takeover?.startAsHolder()) startNode(storage);
    },
    up(message, header) {
      const any = header as { type: string };
      if (isRepairHeader(any)) (repair ?? repairServer)?.receive(message.sender, any, message.payload);
      else if (node && (takeover?.admits(node, message.sender.name, any as NodeHeader) ?? true))
        node.receive(message, header as VariantOf<H> & NodeHeader);
    },
    notice(notice) {
      (repair ?? repairServer)?.notice(notice);
      if (notice.type === 'disconnected') takeover?.trySoon();
      if (notice.type !== 'name-taken') node?.notice(notice);
      // A name clash must not stop a member of an established cluster. `Rivals` decides by data which cluster goes on.
      else if (node?.cluster.lineage.established) notice.keep();
    },
    view() {
      node?.leader?.reviewVoters();
      takeover?.trySoon();
    },
    leave: (done) => (node ? node.leave(done) : done()),
    close() {
      if (takeover?.isHolding) setup.machines.holdDirectory(undefined);
      return (repair ?? storage).close().finally(() => takeover?.close());
    },
  };
}
