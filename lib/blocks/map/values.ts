import type { Result } from '../../core/machine.js';
import { toJson } from '../../machines/json.js';
import { checkedCodec, type ValueCodec } from '../../machines/value-codec.js';
import type { Span } from '../store/span.js';
import { mapCommand, textMapCommand } from './codecs.js';

export type Encoded = string | Buffer;

interface KeyValue {
  readonly key: string;
  readonly value: Encoded | null;
}

export interface PlainWrite extends KeyValue {
  readonly ttlMs: number;
  readonly ephemeral: boolean;
}

/** How the values of one handle get into commands, and out of the machine. JSON stays text all the way. */
export interface Values<V> {
  /** The query that reads one value. */
  readonly query: 'get' | 'getText';
  encode(value: V): Encoded;
  /** The values must come from `encode`. */
  command(map: string, checks: readonly KeyValue[], writes: readonly PlainWrite[]): Buffer;
  /** Takes the result of `query`. */
  readonly fromResult: (result: Result) => V | undefined;
  /** Takes bytes that others read too, or that will change. */
  readonly fromShared: (bytes: Span) => V;
}

type CommandOf<C extends { encode(value: never): Buffer }> = Parameters<C['encode']>[0];

const json: Values<unknown> = {
  query: 'getText',
  encode: (value) => toJson('The value', value),
  command: (map, checks, writes) =>
    textMapCommand.encode({ map, json: true, checks, writes } as CommandOf<typeof textMapCommand>),
  fromResult: (result): unknown => (result === null ? undefined : JSON.parse(result as string)),
  fromShared: (bytes): unknown => JSON.parse(bytes.toString()),
};

export function valuesOf<V>(given: ValueCodec<V> | undefined): Values<V> {
  if (given === undefined) return json as Values<V>;
  const codec = checkedCodec(given);
  return {
    query: 'get',
    encode: (value) => codec.encode(value),
    command: (map, checks, writes) =>
      mapCommand.encode({ map, json: false, checks, writes } as CommandOf<typeof mapCommand>),
    fromResult: (result) => (result === null ? undefined : codec.decode(result as Buffer)),
    // A user's codec may keep its bytes, or write to them.
    fromShared: (bytes) => codec.decode(bytes.toBuffer()),
  };
}
