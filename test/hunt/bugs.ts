import { CHANNEL_BUGS } from './bugs/channel.js';
import { CONSENSUS_BUGS } from './bugs/consensus.js';
import { GROUP_BUGS } from './bugs/group.js';
import { REPLICA_BUGS } from './bugs/replica.js';
import { ZOOKEEPER_BUGS } from './bugs/zookeeper.js';

/*
 * Classic bugs, as edits to the source: `[file, text, replacement]`. `only` picks the seeds that can show one. Where
 * the source guards against a bug twice, both guards go.
 */
export const BUGS = { ...CONSENSUS_BUGS, ...GROUP_BUGS, ...REPLICA_BUGS, ...CHANNEL_BUGS, ...ZOOKEEPER_BUGS };
