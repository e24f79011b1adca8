const COMMAND_TERMS = [
  ['call forceQuorum({ acceptDataLoss: true })', 'run this again with --accept-data-loss'],
  [', or call foundCluster()', ''],
  ['see forceQuorum', 'see "quorate members force"'],
  [' at status()', ' at "quorate status"'],
  [', or connect without "restore"', ', or move this one away first'],
] as const;

/** A member's messages name the library's calls, which are of no use to an operator. */
export const inCommandTerms = (message: string): string =>
  COMMAND_TERMS.reduce((text, [call, flag]) => text.replaceAll(call, flag), message);
