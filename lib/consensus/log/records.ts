import { QuorateError } from '../../core/errors.js';
import type { ValueOf } from '../../core/schema.js';
import type { LogRecord, SnapshotInfo } from '../../storage/types.js';
import { recordCodec, type Codec } from '../../wire/codec.js';
import { format1Schema, configurationSchema, type Configuration } from '../voters/configuration.js';

/* What consensus itself keeps in the log and in snapshots. */

/** `voters` holds a `Configuration`. `quorate log` prints these names. */
export const RecordKind = { commands: 0, noOp: 1, voters: 2, correction: 3 } as const;

/** The log's time has been put forward by this much, although no time has passed. */
export const correctionCodec = recordCodec({ byMs: 'long' });

/**
 * The first record of a term. `time` tells apart two leaders of the same term, which can happen
 * only if a voter's data directory went back to an older copy. `time` is 0 if unknown.
 */
const termStartSchema = { term: 'long', index: 'long', time: 'long' } as const;
export type TermStart = ValueOf<typeof termStartSchema>;

export const termStartsCodec = recordCodec({ termStarts: [termStartSchema] });

/** What a snapshot must carry of the log that it replaces. */
const metaSchema = { voters: configurationSchema, time: 'long', termStarts: [termStartSchema] } as const;
export type Meta = ValueOf<typeof metaSchema>;

const current = { configuration: recordCodec(configurationSchema), meta: recordCodec(metaSchema) };
const format1 = {
  configuration: recordCodec(format1Schema),
  meta: recordCodec({ voters: format1Schema, time: 'long', termStart: 'long' }),
};

const fromFormat1 = (configuration: ValueOf<typeof format1Schema>): Configuration => ({
  ...configuration,
  revision: Number(configuration.altered),
  bornAt: configuration.foundedAt,
  ancestors: configuration.parentId
    ? [{ clusterId: configuration.parentId, lastIndex: configuration.forkAt.index }]
    : [],
  tokenFloor: configuration.foundedAt,
  keptUntil: null,
  isChanging: false,
});

export const configurationCodec: Codec<Configuration> = {
  encode: (configuration) => current.configuration.encode(configuration),
  decode(bytes) {
    const old = format1.configuration.decode(bytes);
    return old ? fromFormat1(old) : current.configuration.decode(bytes);
  },
};

export const encodeMeta = (meta: Meta): Buffer => current.meta.encode(meta);

/** Undefined if the snapshot's metadata cannot be decoded. */
export function metaOf({ meta, position }: Omit<SnapshotInfo, 'bytes'>): Meta | undefined {
  const old = format1.meta.decode(meta);
  if (!old) return current.meta.decode(meta);
  const termStarts = [{ term: position.term, index: old.termStart, time: 0 }];
  return { voters: fromFormat1(old.voters), time: old.time, termStarts };
}

function readable<T>(value: T | undefined, what: string): T {
  if (value !== undefined) return value;
  throw new QuorateError('DATA_DAMAGED', `${what} cannot be read. Was it written by a newer release?`);
}

export const decodeStored = <T>(codec: Codec<T>, bytes: Buffer, what: string): T =>
  readable(codec.decode(bytes), what);

export const decodeMeta = (snapshot: SnapshotInfo): Meta =>
  readable(metaOf(snapshot), 'The description of the snapshot');

export const decodeConfiguration = ({ index, data }: LogRecord): Configuration =>
  decodeStored(configurationCodec, data, `The list of voters at index ${index}`);
