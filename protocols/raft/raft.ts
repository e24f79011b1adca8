import { consensusLayer } from '../../lib/consensus/layer.js';
import { checkConsensusOptions, consensusOptions } from '../../lib/consensus/options.js';
import { withRepair } from '../../lib/consensus/repair/messages.js';
import { defineLayer } from '../../lib/core/layer.js';
import { raftHeader } from './messages.js';
import { RaftNode } from './node.js';

/**
 * RAFT's elections and log matching are in this folder. The code shared with ZAB is in lib/consensus.
 * That includes the commit rule, `BaseLeader.advanceCommit` in lib/consensus/leader/base-leader.ts.
 */
export const raft = defineLayer(
  {
    name: 'RAFT',
    summary: 'Elects a leader, and keeps one log on the disks of a majority.',
    options: consensusOptions,
    check: checkConsensusOptions,
    header: withRepair(raftHeader),
    requires: ['transport', 'discovery', 'link', 'fragmentation'],
    provides: ['consensus'],
  },
  (stack, options) => consensusLayer('RAFT', stack, options, (setup) => new RaftNode(stack, setup)),
);
