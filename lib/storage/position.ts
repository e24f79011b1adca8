import type { Position } from './types.js';

/** A checksum shows that bytes are as they were written, and not that they make sense. */
export const isPosition = ({ term, index }: Position): boolean =>
  Number.isSafeInteger(term) && term >= 0 && Number.isSafeInteger(index) && index >= 0;

export const positionSchema = { term: 'long', index: 'long' } as const;

/** The end of the empty log. */
export const NO_POSITION: Position = { term: 0, index: 0 };

/** Above 0 if a log that ends at `a` is more up to date than one that ends at `b`. */
export const comparePositions = (a: Position, b: Position): number => a.term - b.term || a.index - b.index;

export const laterOf = (a: Position, b: Position): Position => (comparePositions(a, b) >= 0 ? a : b);
