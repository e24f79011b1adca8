import { consensusLayer } from '../../lib/consensus/layer.js';
import { checkConsensusOptions, consensusOptions } from '../../lib/consensus/options.js';
import { withRepair } from '../../lib/consensus/repair/messages.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { zabHeader } from './messages.js';
import { ZabNode } from './node.js';

export const zab = defineLayer(
  {
    name: 'ZAB',
    summary:
      "Elects a leader, and keeps one log on the disks of a majority, by ZooKeeper's atomic broadcast.",
    options: {
      ...consensusOptions,
      observers: option
        .names()
        .optional()
        .describe('The names of members that get what is committed, and serve it, but never vote.'),
      server_id: option
        .integer({ min: 0, max: Number.MAX_SAFE_INTEGER })
        .optional()
        .describe(
          'Among members with equal logs, the one with the highest id is elected. The default is the place of this member in `members`.',
        ),
    },
    check(options) {
      const both = options.observers?.find((name) => options.members?.includes(name));
      if (both === undefined) return checkConsensusOptions(options);
      return {
        option: 'observers',
        message: `${both} is also in "members", which are the voters. List it in one of the two.`,
      };
    },
    header: withRepair(zabHeader),
    requires: ['transport', 'discovery', 'link', 'fragmentation'],
    provides: ['consensus'],
  },
  (stack, options) =>
    consensusLayer('ZAB', stack, options, (setup) => {
      const serverId = options.server_id ?? (options.members?.indexOf(stack.name) ?? -1) + 1;
      return new ZabNode(stack, setup, serverId);
    }),
);
