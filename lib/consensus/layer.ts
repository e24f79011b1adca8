import { seedFrom, takeBackup } from './backups.js';
import { Errands } from './errands.js';
import { holdingOf } from './holding.js';
import type {
  Consensus,
  ConsensusStatus,
  VoterPolicy,
  ReplicatedState,
  Steering,
} from '../core/services/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Layer, Stack, StackBase } from '../core/layer.js';
import type { Message } from '../core/message.js';
import type { Notice } from '../core/notice.js';
import type { VariantOf, Variants } from '../core/schema.js';
import { openStorage, type StorageEnv } from '../storage/index.js';
import { MemoryDisk } from '../storage/memory-disk.js';
import { openRepairable } from '../storage/open-repairable.js';
import type { Storage, StorageOptions } from '../storage/types.js';
import type { Setup } from './context.js';
import { directoryOf, type ConsensusOptions } from './options.js';
import { isRepairHeader, type RepairHeaders } from './repair-messages.js';
import { RepairServer, sourceOf } from './repair-server.js';
import { Repair } from './repair.js';
import { rivalError } from './rivalry.js';
import type { ConsensusNode } from './steward.js';

interface LayerNode<H extends Variants> extends ConsensusNode {
  receive(message: Message, header: VariantOf<H>): void;
  notice(notice: Notice): void;
}

const BETWEEN_LIVES: ConsensusStatus = {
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

function checkName(protocol: string, name: string, { members, learner, observers }: ConsensusOptions): void {
  if (learner || !members || members.includes(name) || observers?.includes(name)) return;
  throw badOption(
    `This member is named "${name}", which is not among ${protocol}'s members (${members.join(', ')}). Pass one of those as its name, or set "learner" to join a running cluster${protocol === 'ZAB' ? ', or list it in "observers"' : ''}.`,
  );
}

function foundersOf(
  protocol: string,
  stack: StackBase,
  { members, learner, storage }: ConsensusOptions,
  helm: VoterPolicy | undefined,
): readonly string[] {
  if (helm && (members || storage !== 'memory')) {
    throw badOption(
      `PRIMARY chooses the voters, and keeps nothing on disk. Give ${protocol} storage="memory", and no "members".`,
    );
  }
  // A learner only looks for these. It is not among them, so it founds nothing.
  if (helm || learner) return members?.filter((name) => name !== stack.name) ?? [];
  if (members) return members;
  if (stack.service('transport').isolated) return [stack.name];
  throw badOption(`${protocol} needs "members": the names of the voters, such as A,B,C.`);
}

type Owner = Pick<StackBase, 'name' | 'cluster' | 'env' | 'log' | 'fail'>;

const storageArguments = (
  protocol: string,
  stack: Owner,
  options: ConsensusOptions,
): [StorageEnv, StorageOptions] => [
  { ...stack.env, disk: options.storage === 'memory' ? new MemoryDisk() : stack.env.disk, log: stack.log },
  {
    directory: directoryOf(stack.name, options),
    owner: { protocol, cluster: stack.cluster, member: stack.name },
    segmentBytes: options.segment_size,
    failed: (error) => stack.fail(error),
  },
];

const storageFor = (protocol: string, stack: Owner, options: ConsensusOptions): Promise<Storage> =>
  openStorage(...storageArguments(protocol, stack, options));

const seedOrAbandon = (backup: AsyncIterable<Uint8Array>, storage: Storage): Promise<void> =>
  seedFrom(backup, storage).catch((error: unknown) =>
    storage.abandon().then(() => {
      throw error;
    }),
  );

/** Puts a backup into the empty data directory of a member that is not running. Resolves to the directory. */
export function seedDirectory(
  protocol: string,
  member: Omit<Owner, 'fail'>,
  options: ConsensusOptions,
  backup: AsyncIterable<Uint8Array>,
): Promise<string> {
  return new Promise((resolve, fail) => {
    checkName(protocol, member.name, options);
    storageFor(protocol, { ...member, fail }, options)
      .then((storage) => seedOrAbandon(backup, storage).then(() => storage.close()))
      .then(() => resolve(directoryOf(member.name, options)), fail);
  });
}

/** All of a consensus layer but the protocol: its storage, its lives, and the service that it provides. */
export function consensusLayer<H extends Variants>(
  protocol: string,
  stack: StackBase,
  options: ConsensusOptions,
  createNode: (setup: Setup) => LayerNode<H>,
): Layer<H> {
  checkName(protocol, stack.name, options);
  // The protocol declares its header `withRepair`.
  const repairStack = stack as Stack<RepairHeaders>;
  const errands = new Errands();
  let machines: ReplicatedState | undefined;
  let helm: VoterPolicy | undefined;
  let backup: AsyncIterable<Uint8Array> | undefined;
  let setup: Omit<Setup, 'storage'>;
  let storage: Storage;
  /** Set in place of the storage and the node, until a damaged directory can be opened. */
  let repair: Repair | undefined;
  let repairServer: RepairServer | undefined;
  /** Undefined before the start, and for a moment after a discard. */
  let node: LayerNode<H> | undefined;
  let discardedFloor = 0;
  let isLeaving = false;

  function live(opened: Storage): void {
    storage = opened;
    const diskId = helm?.newDiskId() ?? storage.diskId;
    node = createNode({ ...setup, storage: { ...storage, diskId } });
    node.context.isLeaving = isLeaving;
    repair = undefined;
    repairServer = new RepairServer(repairStack, node.context.scope, sourceOf(node));
  }

  const notRunning = (): QuorateError => new QuorateError('NOT_CONNECTED', 'This member has no state yet.');

  const steering: Steering = {
    holding: () => node && holdingOf(node, discardedFloor),
    found: (seats, after) => node?.leadFork(seats, after),
    hasListened: (search, count) => node?.context.bootstrap.hasListened(search, count) ?? false,
    reconsider() {
      node?.leader?.advanceCommit();
      node?.leader?.review();
    },
    retire() {
      node?.leader?.resign();
      node?.context.scope.end();
      node = undefined;
    },
    announceLeaving() {
      isLeaving = true;
      if (node) node.context.isLeaving = true;
    },
    discard() {
      if (!node) return;
      discardedFloor = holdingOf(node, discardedFloor).tokenFloor;
      node.context.scope.end();
      node.admin.recovery.abandon();
      node.context.bootstrap.abandon();
      node.context.applier.abandon();
      node = repairServer = undefined;
      setup.machines.reset();
      stack.whenDone(
        storage.close().then(() => storageFor(protocol, stack, options)),
        live,
      );
    },
  };

  const consensus: Consensus = {
    directory: options.storage === 'disk' ? directoryOf(stack.name, options) : undefined,
    attach: (state) => void (machines = state),
    status: () => node?.status() ?? BETWEEN_LIVES,
    followers: () =>
      Array.from(node?.leader?.roll.followers.values() ?? [], ({ name, match }) => ({
        name,
        lag: Math.max(0, (node?.context.applier.committed ?? 0) - match),
      })),
    whyLeaderless: () =>
      node?.admin.diagnosis.whyLeaderless() ?? repair?.whyWaiting ?? 'This member is starting again, empty.',
    awaitsPromotion() {
      const context = node?.context;
      return (
        !context ||
        (!context.isVoter &&
          (context.names.includes(stack.name) || (helm?.hasRoomAmong(context.names) ?? false)))
      );
    },
    propose: (data, count) => node?.leader?.propose(data, count) ?? false,
    time: () => node?.leader?.clock.now() ?? 0,
    confirmRead: (confirmed) => node?.leader?.confirmRead(confirmed),
    unappliedBatches: (index) => node?.context.applier.unappliedBatches(index),
    request(request, ended) {
      node?.admin.pursueSoon();
      return errands.add(request, ended);
    },
    found(ended) {
      if (!node) throw notRunning();
      return node.context.bootstrap.request(ended);
    },
    recover: (commit, ended) => (node ? node.admin.recovery.begin(commit, ended) : ended(notRunning())),
    takeSnapshot: (ended) =>
      node ? node.context.applier.snapshotNow((error) => ended(error !== undefined)) : ended(true),
    backup: (ready) =>
      node
        ? takeBackup(node.context.scope, node.context.applier, storage.snapshots, ready)
        : ready(notRunning()),
    restoreFrom: (source) => void (backup = source),
    steer(given) {
      helm = given;
      return steering;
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
      setup = { options, founders: foundersOf(protocol, stack, options, helm), helm, machines, errands };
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
    start: () => (repair ? repair.start(live) : live(storage)),
    up(message, header) {
      const any = header as { type: string };
      if (isRepairHeader(any)) (repair ?? repairServer)?.receive(message.sender, any, message.payload);
      else node?.receive(message, header);
    },
    notice(notice) {
      (repair ?? repairServer)?.notice(notice);
      if (notice.type !== 'name-taken') node?.notice(notice);
      // Which of two clusters goes on is for their data to decide, and not for their views.
      else if (node?.context.lineage.established) notice.keep();
    },
    view: () => node?.leader?.review(),
    leave: (done) => (node ? node.admin.handOver(done) : done()),
    close: () => (repair ?? storage).close(),
  };
}
