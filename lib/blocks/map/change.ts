import type { Span } from '../store/span.js';

/** What the machine of the maps emits. Its bytes are shared between listeners, and must not be written to. */
export interface StoredChange {
  readonly map: string;
  readonly key: string;
  readonly value: Buffer | undefined;
  readonly previous: Buffer | undefined;
}

/** Undefined if the values are the same. */
export function changeOf(
  map: string,
  key: Span,
  previous: Span | undefined,
  value: Span | undefined,
): StoredChange | undefined {
  if (previous && value ? previous.equals(value) : previous === value) return undefined;
  return { map, key: key.toString(), value: value?.toBuffer(), previous: previous?.toBuffer() };
}
