/** V8 keeps a string in one byte for each character if all fit, and otherwise in two. */
export const stringBytes = (text: string): number => (/[^\0-\xff]/.test(text) ? 2 : 1) * text.length;
