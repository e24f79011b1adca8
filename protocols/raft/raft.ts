import { join } from 'node:path';
import { seedFrom, takeBackup } from '../../lib/consensus/backups.js';
import { Errands } from '../../lib/consensus/errands.js';
import { rootOf } from '../../lib/consensus/lineage.js';
import type {
  Consensus,
  ConsensusStatus,
  Helm,
  Holding,
  ReplicatedState,
  Steering,
} from '../../lib/core/consensus.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer, type StackBase } from '../../lib/core/layer.js';
import { openStorage } from '../../lib/storage/index.js';
import { MemoryDisk } from '../../lib/storage/memory-disk.js';
import { asPathStep } from '../../lib/storage/path-step.js';
import type { Storage } from '../../lib/storage/types.js';
import type { RaftSetup } from './context.js';
import { raftHeader } from './messages.js';
import { RaftNode } from './node.js';
import { checkRaftOptions, raftOptions, type RaftOptions } from './options.js';

const BETWEEN_LIVES: ConsensusStatus = {
  role: 'learner',
  leader: undefined,
  term: 0,
  commitIndex: 0,
  appliedIndex: 0,
  snapshotIndex: 0,
  voters: [],
  clusterId: undefined,
};

const badOption = (message: string): QuorateError => new QuorateError('BAD_OPTION', message);

function checkName(name: string, { members, learner }: RaftOptions): void {
  if (learner || !members || members.includes(name)) return;
  throw badOption(
    `This member is named "${name}", which is not among RAFT's members (${members.join(', ')}). Pass one of those as its name, or set "learner" to join a running cluster.`,
  );
}

function foundersOf(
  stack: StackBase,
  { members, learner, storage }: RaftOptions,
  helm: Helm | undefined,
): readonly string[] {
  if (helm && (members || learner || storage !== 'memory')) {
    throw badOption(
      'PRIMARY chooses the voters, and keeps nothing on disk. Give RAFT storage="memory", and neither "members" nor "learner".',
    );
  }
  // A learner only looks for these. It is not among them, so it founds nothing.
  if (helm || learner) return members?.filter((name) => name !== stack.name) ?? [];
  if (members) return members;
  if (stack.service('transport').isolated) return [stack.name];
  throw badOption('RAFT needs "members": the names of the voters, such as A,B,C.');
}

const storageFor = (stack: StackBase, options: RaftOptions): Promise<Storage> =>
  openStorage(
    { ...stack.env, disk: options.storage === 'memory' ? new MemoryDisk() : stack.env.disk, log: stack.log },
    {
      directory: options.data_dir ?? join('quorate-data', asPathStep(stack.name)),
      owner: { protocol: 'RAFT', cluster: stack.cluster, member: stack.name },
      segmentBytes: options.segment_size,
      failed: (error) => stack.fail(error),
    },
  );

function holdingOf({ raft }: RaftNode, foundedAt: number): Holding {
  const { lineage, history, state, storage } = raft;
  return {
    clusterId: rootOf(lineage),
    parentId: lineage.established ? lineage.parentId : '',
    foundedAt: Math.max(foundedAt, history.voters?.foundedAt ?? 0),
    term: state.currentTerm(),
    lastIndex: history.log.last.index,
    disk: storage.diskId,
    hasLeader: state.leader() !== undefined,
    seats: lineage.established ? (history.voters?.seats ?? []) : [],
  };
}

export const raft = defineLayer(
  {
    name: 'RAFT',
    summary: 'Elects a leader, and keeps one log on the disks of a majority.',
    options: raftOptions,
    check: checkRaftOptions,
    header: raftHeader,
    requires: ['transport', 'link', 'fragmentation'],
    provides: ['consensus'],
  },
  (stack, options) => {
    checkName(stack.name, options);
    const errands = new Errands();
    let machines: ReplicatedState | undefined;
    let helm: Helm | undefined;
    let backup: AsyncIterable<Uint8Array> | undefined;
    let setup: RaftSetup;
    let storage: Storage;
    /** Undefined before the start, and for a moment after a discard. */
    let node: RaftNode | undefined;
    let discardedFoundedAt = 0;
    let isLeaving = false;

    function live(opened: Storage): void {
      storage = opened;
      node = new RaftNode(setup, storage, errands);
      node.raft.isLeaving = isLeaving;
    }

    const notRunning = (): QuorateError => new QuorateError('NOT_CONNECTED', 'This member has no state yet.');

    const steering: Steering = {
      holding: () => node && holdingOf(node, discardedFoundedAt),
      found: (seats, after) => node?.leadFork(seats, after),
      announceLeaving() {
        isLeaving = true;
        if (node) node.raft.isLeaving = true;
      },
      discard() {
        if (!node) return;
        discardedFoundedAt = holdingOf(node, discardedFoundedAt).foundedAt;
        node.raft.scope.end();
        node.recovery.abandon();
        node.raft.applier.abandon();
        node = undefined;
        setup.machines.reset();
        stack.whenDone(
          storage.close().then(() => storageFor(stack, options)),
          live,
        );
      },
    };

    const consensus: Consensus = {
      attach: (state) => void (machines = state),
      status: () => node?.status() ?? BETWEEN_LIVES,
      awaitsSeat() {
        const raft = node?.raft;
        return (
          !raft ||
          (!raft.isVoter && (raft.names.includes(stack.name) || (helm?.hasRoomAmong(raft.names) ?? false)))
        );
      },
      propose: (data, count) => node?.leader?.propose(data, count) ?? false,
      confirmRead: (confirmed) => node?.leader?.confirmRead(confirmed),
      wish(wish, ended) {
        node?.pursueSoon();
        return errands.add(wish, ended);
      },
      recover: (commit, ended) => (node ? node.recovery.begin(commit, ended) : ended(notRunning())),
      backup: (ready) =>
        node ? takeBackup(node.raft.scope, node.raft.applier, storage.snapshots, ready) : ready(notRunning()),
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
          throw new QuorateError('MISSING_SERVICE', 'Nothing uses the log of RAFT. Add REPLICA above it.');
        setup = { stack, options, founders: foundersOf(stack, options, helm), helm, machines };
        storage = await storageFor(stack, options);
        try {
          if (backup) await seedFrom(backup, storage);
        } catch (error) {
          await storage.close();
          throw error;
        }
        return undefined;
      },
      start: () => live(storage),
      up: (message, header) => node?.receive(message, header),
      notice: (notice) => node?.notice(notice),
      view: () => node?.leader?.review(),
      leave: (done) => (node ? node.handOver(done) : done()),
      close: () => storage.close(),
    };
  },
);
