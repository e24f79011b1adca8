import { nullable } from '../core/schema.js';
import { recordCodec } from '../wire/codec.js';

/* What each protocol keeps in the ballot file. `quorate log` reads it too, with no layer running. */

/** RAFT's. */
export const hardStateCodec = recordCodec({ term: 'long', vote: nullable('string') });

/** ZAB's. */
export const epochsCodec = recordCodec({ acceptedEpoch: 'long', currentEpoch: 'long' });
