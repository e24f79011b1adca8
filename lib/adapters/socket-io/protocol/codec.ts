import { Buffer } from 'node:buffer';
import { types } from 'node:util';
import { messageOf, QuorateError } from '../../../core/errors.js';
import type { ValueCodec } from '../../../machines/value-codec.js';

/*
 * A value is plain JSON if it can be. Otherwise it is a zero byte, the length of the JSON (u32), the JSON of
 * `[value, attachments]`, and the attachments' bytes. An attachment is found by its path, so no value can pass for one.
 */

type Path = (string | number)[];
type Attachment = [path: Path, kind: 'bytes' | 'date', lengthOrTime: number | null];
type Container = Record<string | number, unknown>;

const HEADER_BYTES = 5;

/** Takes out of a value what JSON cannot carry. It copies only the containers that it changes. */
class Extractor {
  readonly attachments: Attachment[] = [];
  readonly chunks: Uint8Array[] = [];
  readonly #path: Path = [];

  constructor(private readonly keepsDates: boolean) {}

  visit(value: unknown, isConverted = false): unknown {
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return this.#visitChildren(value, undefined);
    if (ArrayBuffer.isView(value))
      return this.#attach(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
    if (value instanceof ArrayBuffer) return this.#attach(new Uint8Array(value));
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== 'function' || isConverted) return this.#visitChildren(value, Object.keys(value));
    if (this.keepsDates && types.isDate(value)) {
      this.attachments.push([[...this.#path], 'date', value.getTime()]);
      return null;
    }
    const converted: unknown = toJSON.call(value);
    const stripped = this.visit(converted, true);
    return stripped === converted ? value : stripped;
  }

  #visitChildren(value: object, keys: string[] | undefined): unknown {
    let copy: Container | undefined;
    const { length } = keys ?? (value as unknown[]);
    for (let index = 0; index < length; index++) {
      const key = keys?.[index] ?? index;
      const child = (value as Container)[key];
      if (typeof child !== 'object' || child === null) continue;
      this.#path.push(key);
      const stripped = this.visit(child);
      this.#path.pop();
      if (stripped === child) continue;
      copy ??= (keys ? { ...value } : [...(value as unknown[])]) as Container;
      // An own toJSON has had its turn, and would be called again on the copy.
      if (typeof copy.toJSON === 'function') delete copy.toJSON;
      copy[key] = stripped;
    }
    return copy ?? value;
  }

  #attach(bytes: Uint8Array): null {
    this.attachments.push([[...this.#path], 'bytes', bytes.length]);
    this.chunks.push(bytes);
    return null;
  }
}

/** Encodes as Socket.IO's parser does: JSON, with binary data at any depth. `keepsDates` spares dates too. */
export function encode(value: unknown, keepsDates = false): Buffer {
  try {
    const extractor = new Extractor(keepsDates);
    const stripped = extractor.visit(value);
    if (stripped === value) return Buffer.from(JSON.stringify(value));
    const json = Buffer.from(JSON.stringify([stripped, extractor.attachments]));
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32BE(json.length, 1);
    return Buffer.concat([header, json, ...extractor.chunks]);
  } catch (cause) {
    const cure = 'Use JSON values and binary data, with no cycle and no bigint.';
    const message = `A value cannot be sent to the other Socket.IO servers: ${messageOf(cause)}. ${cure}`;
    throw new QuorateError('BAD_ARGUMENT', message, { cause });
  }
}

function ownChild(container: Container, key: string | number): Container {
  if (Object.hasOwn(container, key)) return container[key] as Container;
  throw new QuorateError('BAD_ARGUMENT', 'An attachment has no place in its value.');
}

/** Binary data of any type comes back as a Buffer of its own. */
export function decode(bytes: Buffer): unknown {
  if (bytes[0] !== 0) return JSON.parse(bytes.toString());
  let at = HEADER_BYTES + bytes.readUInt32BE(1);
  const root = JSON.parse(bytes.toString('utf8', HEADER_BYTES, at)) as [unknown, Attachment[]];
  for (const [path, kind, number] of root[1]) {
    const key = path.at(-1) ?? 0;
    const parent = [0, ...path].slice(0, -1).reduce(ownChild, root as unknown as Container);
    ownChild(parent, key);
    parent[key] =
      kind === 'date' ? new Date(number ?? NaN) : Buffer.from(bytes.subarray(at, (at += number ?? 0)));
  }
  return root[0];
}

/** For remote calls. */
export const codec: ValueCodec<unknown> = { encode: (value) => encode(value), decode };
