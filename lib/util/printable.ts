/** What could move a terminal's cursor, start a line, or reorder the text around it. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** For text that others chose, such as names. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** JSON leaves some of those characters as they are. Escaped, they parse to the same. */
export const printableJson = (value: unknown): string =>
  JSON.stringify(value, undefined, 2).split('\n').map(printable).join('\n');
