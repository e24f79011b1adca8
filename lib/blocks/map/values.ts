import type { Result } from '../../core/machine.js';
import type { CommandBytes } from '../../core/services/replication.js';
import { toJson } from '../../machines/json.js';
import { TextBytes } from '../../machines/text-bytes.js';
import { checkedCodec, type ValueCodec } from '../../machines/value-codec.js';
import type { Span } from '../store/span.js';

/** How the values of one handle get into commands, and out of the machine. JSON stays text all the way. */
export interface Values<V> {
  readonly isJson: boolean;
  /** The query that reads one value. */
  readonly query: 'get' | 'getText';
  encode(value: V): CommandBytes;
  /** Takes the result of `query`. */
  readonly fromResult: (result: Result) => V | undefined;
  /** Takes bytes that others read too, or that will change. */
  readonly fromShared: (bytes: Span) => V;
}

const json: Values<unknown> = {
  isJson: true,
  query: 'getText',
  encode: (value) => new TextBytes(toJson('The value', value)),
  fromResult: (result): unknown => (result === null ? undefined : JSON.parse(result as string)),
  fromShared: (bytes): unknown => JSON.parse(bytes.toString()),
};

export function valuesOf<V>(given: ValueCodec<V> | undefined): Values<V> {
  if (given === undefined) return json as Values<V>;
  const codec = checkedCodec(given);
  return {
    isJson: false,
    query: 'get',
    encode: (value) => codec.encode(value),
    fromResult: (result) => (result === null ? undefined : codec.decode(result as Buffer)),
    // A user's codec may keep its bytes, or write to them.
    fromShared: (bytes) => codec.decode(bytes.toBuffer()),
  };
}
