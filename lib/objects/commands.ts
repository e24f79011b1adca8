import { nullable, type VariantOf } from '../core/schema.js';
import { variantCodec } from '../wire/codec.js';
import { capacitySchema, format1UpdateSchema, updateSchema } from './client-table.js';

/** A method has run at one member, on the object as it was at `baseVersion`. That is 0 if it was not stored. */
const outcome = {
  service: 'string',
  update: updateSchema,
  baseVersion: 'long',
  capacity: capacitySchema,
} as const;
const format1Outcome = { ...outcome, update: format1UpdateSchema } as const;
const problem = { code: 'string', message: 'string' } as const;
const retire = { service: 'string', clientId: 'string', capacity: capacitySchema } as const;

/** `succeeded` and `failed` give the object's version, or false if the outcome is out of date or the table is full. */
const commands = {
  format1Succeeded: { ...format1Outcome, json: 'string', result: nullable('string') },
  format1Failed: { ...format1Outcome, ...problem },
  format1Retire: retire,
  format1RetireIdle: { service: 'string', idleMs: 'double' },
  /** The URL is listed for as long as the sender's session lasts. An empty URL withdraws it. */
  announce: { service: 'string', url: 'string' },
  /** `json` is null if the method has deleted the object. */
  succeeded: { ...outcome, json: nullable('string'), result: nullable('string') },
  failed: { ...outcome, ...problem },
  retire,
  retireIdle: { service: 'string', idleMs: 'double', capacity: capacitySchema },
  delete: { service: 'string', objId: 'string' },
  /** Gives whether it has forgotten any reply. */
  makeRoom: { service: 'string', capacity: capacitySchema },
} as const;

export type ObjectCommand = VariantOf<typeof commands>;
export const objectCommand = variantCodec(commands);
