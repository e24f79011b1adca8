// Copied from package.json, which a bundled program does not have. test/loading.test.ts keeps them equal.

/** This release of Quorate. */
export const version = '0.1.0';

/** What Quorate is, in one line. */
export const description =
  'Group communication and replicated state for Node.js, with no server to run beside it';
