// What the rest of Quorate uses from this folder. RAFT, ZAB and PRIMARY import its files directly.
export { seedFrom } from './admin/backups.js';
export { MAX_UNAPPLIED_BYTES } from './leader/base-leader.js';
export { epochsCodec, hardStateCodec } from './log/hard-state.js';
export { configurationCodec, decodeStored, metaOf, RecordKind } from './log/records.js';
export { SNAPSHOT_STALL_MS } from './log/snapshot-transfer.js';
export { sharedDirectoryOf, type ConsensusOptions } from './options.js';
export { seedDirectory } from './storage-setup.js';
export { haveSameNames, majorityOf, namesOf } from './voters/configuration.js';
