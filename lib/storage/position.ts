import type { Position } from './types.js';

/** A checksum shows that bytes are as they were written, and not that they make sense. */
export const isPosition = ({ term, index }: Position): boolean =>
  Number.isSafeInteger(term) && term >= 0 && Number.isSafeInteger(index) && index >= 0;
