import * as z from 'zod';
import { FRAME_PREFIX_BYTES, sealFrame } from '../../wire/frame.js';
import { CONTROL } from '../../wire/message.js';

/*
 * A tool's one request is JSON in its `operator` control. The member answers with its hello, any number of
 * data frames and one outcome, and the tool hangs up.
 */

export const LONGEST_TIMEOUT_MS = 3_600_000;

const name = z.string();
const timeout = z.number().min(0).max(LONGEST_TIMEOUT_MS);

export const requestSchema = z.discriminatedUnion('command', [
  z.strictObject({ command: z.literal('status') }),
  z.strictObject({ command: z.enum(['add', 'remove']), name, timeout }),
  z.strictObject({ command: z.literal('transfer'), name: name.optional(), timeout }),
  z.strictObject({ command: z.literal('found'), timeout }),
  z.strictObject({ command: z.literal('force'), acceptDataLoss: z.boolean() }),
  z.strictObject({ command: z.literal('backup'), local: z.boolean(), timeout }),
]);
export type Request = z.infer<typeof requestSchema>;

export const outcomeSchema = z.object({
  result: z.unknown().optional(),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
});
export type Outcome = z.infer<typeof outcomeSchema>;

/** A reply's body is CONTROL, since it is no message of the stack's, then one of these, then its content. */
export const Reply = { data: 1, outcome: 2 } as const;
export const MAX_DATA_BYTES = 256 * 1024;

export function replyFrame(kind: number, bytes: Buffer): Buffer[] {
  return sealFrame(Buffer.concat([Buffer.alloc(FRAME_PREFIX_BYTES), Buffer.of(CONTROL, kind)]), bytes);
}

export const readReply = (body: Buffer): { kind: number | undefined; bytes: Buffer } => ({
  kind: body[0] === CONTROL ? body[1] : undefined,
  bytes: body.subarray(2),
});

/** Undefined unless the text is JSON of that shape. */
export function parseJson<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}
