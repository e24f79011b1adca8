import type { ValueOf, VariantOf, Variants } from '../../core/schema.js';
import { checksum } from '../../util/checksum.js';
import { positionSchema as position } from '../../storage/position.js';
import type { LogRecord } from '../../storage/types.js';
import { recordCodec } from '../../wire/codec.js';
import { pieceSchema } from '../log/snapshot-transfer.js';

/** Between a member whose data is damaged and its peers, all on the link. It has no term yet, so none has a `from`. */
const repairHeader = {
  /**
   * For the records from `first` to `last`. `committed`: a position that the sender's log held, and knew to be committed.
   * A `transfer` above 0 also asks for the snapshot. The payload has fingerprints of the sender's later records.
   */
  repairRequest: {
    first: 'long',
    last: 'long',
    clusterId: 'string',
    disk: 'string',
    committed: position,
    transfer: 'long',
  },
  /**
   * The payload has what the sender holds from `first` on. Up to `agreedIndex` the two logs are the same.
   * `snapshotIndex` is 0 unless both are of one cluster.
   */
  repairReply: { first: 'long', agreedIndex: 'long', snapshotIndex: 'long', state: 'string' },
  /** From a leader, after its reply: a majority still follows it, so it holds all that is committed. */
  refillOffer: { first: 'long' },
  repairSnapshot: { piece: pieceSchema },
  repairStored: { transfer: 'long', number: 'long' },
} as const;

/** A protocol's header with these added. Its type leaves them out, because the layer never passes them on to it. */
export const withRepair = <H extends Variants>(header: H): H => ({ ...header, ...repairHeader });

export type RepairHeaders = typeof repairHeader;
export type RepairHeader<Type extends keyof RepairHeaders = keyof RepairHeaders> = VariantOf<
  RepairHeaders,
  Type
>;

/** `stalled`: it is damaged too, and its own repair makes no progress. `foreign`: it is empty, or of another cluster. */
export type PeerState = 'running' | 'repairing' | 'stalled' | 'foreign';

export const isRepairHeader = (header: { type: string }): header is RepairHeader =>
  Object.hasOwn(repairHeader, header.type);

/** Index and term name a record within one cluster. The rest tells it from another cluster's. */
const fingerprintSchema = { index: 'long', term: 'long', time: 'long', checksum: 'long' } as const;
export type Fingerprint = ValueOf<typeof fingerprintSchema>;

export const fingerprintOf = ({ index, term, time, data }: LogRecord): Fingerprint => ({
  index,
  term,
  time,
  checksum: checksum(data),
});

export const fingerprintsCodec = recordCodec({ fingerprints: [fingerprintSchema] });

export const recordsCodec = recordCodec({
  records: [{ index: 'long', count: 'long', term: 'long', time: 'long', kind: 'int', data: 'bytes' }],
});
