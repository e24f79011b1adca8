import type { ValueOf, VariantOf, Variants } from '../../core/schema.js';
import { checksum } from '../../util/checksum.js';
import { positionSchema as position } from '../../storage/position.js';
import type { LogRecord } from '../../storage/types.js';
import { recordCodec } from '../../wire/codec.js';
import { pieceSchema } from '../log/snapshot-transfer.js';

/**
 * The messages between a damaged member and its peers, all on the link lane. The damaged member has
 * no term yet, so no message has a `from` field.
 */
const repairHeader = {
  /**
   * Asks for the records from `first` to `last`. `committed` is a position that the sender's log
   * held and knew to be committed. A `transfer` above 0 also asks for the snapshot. The payload has
   * fingerprints of the sender's later records.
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
   * The payload has the sender's records from `first` on. The two logs match up to `agreedIndex`.
   * `snapshotIndex` is 0 unless both members are in the same cluster.
   */
  repairReply: { first: 'long', agreedIndex: 'long', snapshotIndex: 'long', state: 'string' },
  /**
   * From a leader, after its reply: a majority has confirmed its leadership, so it can resend every committed entry.
   */
  refillOffer: { first: 'long' },
  repairSnapshot: { piece: pieceSchema },
  repairStored: { transfer: 'long', number: 'long' },
} as const;

/** Adds the repair messages to a protocol's header. The type omits them, because the protocol never receives them. */
export const withRepair = <H extends Variants>(header: H): H => ({ ...header, ...repairHeader });

export type RepairHeaders = typeof repairHeader;
export type RepairHeader<Type extends keyof RepairHeaders = keyof RepairHeaders> = VariantOf<
  RepairHeaders,
  Type
>;

/**
 * `stalled`: the peer is damaged too, and its repair makes no progress. `foreign`: the peer is
 * empty, or in another cluster.
 */
export type PeerState = 'running' | 'repairing' | 'stalled' | 'foreign';

export const isRepairHeader = (header: { type: string }): header is RepairHeader =>
  Object.hasOwn(repairHeader, header.type);

/** Index and term identify a record within one cluster. Time and checksum tell it from another cluster's record. */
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
