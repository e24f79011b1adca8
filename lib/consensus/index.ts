// What the rest of Quorate uses of this folder. RAFT, ZAB and PRIMARY, which are built on it, import its files.
export { seedFrom } from './backups.js';
export { epochsCodec, hardStateCodec } from './ballots.js';
export { seedDirectory } from './layer.js';
export { MAX_UNAPPLIED_BYTES } from './office.js';
export type { ConsensusOptions } from './options.js';
export { decodeStored, metaOf, RecordKind, votersCodec } from './records.js';
export { SNAPSHOT_STALL_MS } from './snapshot-transfer.js';
export { haveSameNames, majorityOf, namesOf } from './voters.js';
