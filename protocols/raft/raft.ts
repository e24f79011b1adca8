import { join } from 'node:path';
import type { Consensus, ReplicatedState } from '../../lib/core/consensus.js';
import { invariant, QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { openStorage } from '../../lib/storage/index.js';
import { MemoryDisk } from '../../lib/storage/memory-disk.js';
import { asPathStep } from '../../lib/storage/path-step.js';
import type { Storage } from '../../lib/storage/types.js';
import { raftHeader } from './messages.js';
import { RaftNode } from './node.js';
import { checkRaftOptions, raftOptions } from './options.js';

function checkFounders(name: string, members: readonly string[] | undefined): readonly string[] {
  if (members?.includes(name)) return members;
  throw new QuorateError(
    'BAD_OPTION',
    members
      ? `This member is named "${name}", which is not among RAFT's members (${members.join(', ')}). Pass one of those as its name, or correct "members".`
      : 'RAFT needs "members": the names of the voters, such as A,B,C.',
  );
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
    const alone = stack.service('transport').isolated ? [stack.name] : undefined;
    const founders = checkFounders(stack.name, options.members ?? alone);
    let machines: ReplicatedState | undefined;
    let storage: Storage;
    let node: RaftNode;

    const consensus: Consensus = {
      attach: (state) => void (machines = state),
      status: () => node.status(),
      propose: (data, count) => node.leader?.propose(data, count) ?? false,
      confirmRead: (confirmed) => node.leader?.confirmRead(confirmed),
    };

    return {
      services: { consensus },
      async open() {
        if (!machines)
          throw new QuorateError('MISSING_SERVICE', 'Nothing uses the log of RAFT. Add REPLICA above it.');
        const disk = options.storage === 'memory' ? new MemoryDisk() : stack.env.disk;
        storage = await openStorage(
          { ...stack.env, disk, log: stack.log },
          {
            directory: options.data_dir ?? join('quorate-data', asPathStep(stack.name)),
            owner: { protocol: 'RAFT', cluster: stack.cluster, member: stack.name },
            segmentBytes: options.segment_size,
            failed: (error) => stack.fail(error),
          },
        );
        return undefined;
      },
      start() {
        invariant(machines, 'RAFT started before it was opened.');
        node = new RaftNode(stack, options, founders, storage, machines);
      },
      up: (message, header) => node.receive(message, header),
      notice: (notice) => (node as RaftNode | undefined)?.notice(notice),
      close: () => storage.close(),
    };
  },
);
