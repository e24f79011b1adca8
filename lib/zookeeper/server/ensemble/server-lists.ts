import { haveSameNames, majorityOf } from '../../../consensus/index.js';
import { participantsIn } from '../../state/ensemble.js';

/** The server lines of a zoo.cfg, or of the configuration in force. */
export interface ServerList {
  readonly lines: readonly string[];
  readonly participants: readonly string[];
}

export const serverListOf = (lines: readonly string[]): ServerList => ({
  lines,
  participants: participantsIn(lines),
});

/**
 * The lines that should replace the current ones, if the files of the running servers agree on any. Each change takes
 * more servers for it than against, so files that stay as they are cannot make the configuration go back and forth.
 */
export function agreedLines(
  files: ReadonlyMap<string, ServerList>,
  current: ServerList,
  voters: readonly string[],
): readonly string[] | undefined {
  const count = (names: Iterable<string>, agrees: (file: ServerList) => boolean): number =>
    [...new Set(names)].flatMap((name) => files.get(name) ?? []).filter(agrees).length;
  const listing = (participants: readonly string[]) => (file: ServerList) =>
    haveSameNames(file.participants, participants);

  const isAgreed = (next: readonly string[]): boolean => {
    const concerned = [...current.participants, ...next];
    if (count(concerned, listing(next)) <= count(concerned, listing(current.participants))) return false;
    if (count(voters, listing(next)) >= majorityOf(voters.length)) return true;
    // A server that is replaced cannot have the new file, which does not list it.
    const isUnanimous = count(next, listing(next)) === next.length;
    return isUnanimous && majorityOf(next.length) >= majorityOf(voters.length);
  };
  const candidates = voters.flatMap((name) => files.get(name) ?? []);
  const participants =
    candidates.find((file) => isAgreed(file.participants))?.participants ??
    (current.lines.length > 0 ? current.participants : voters);

  // Files with the same participants may still differ in addresses and observers.
  const holders = ({ lines }: ServerList): number =>
    count(voters, (file) => file.lines.join() === lines.join());
  const [best] = candidates.filter(listing(participants)).sort((a, b) => holders(b) - holders(a));
  return best && (!listing(participants)(current) || holders(best) > holders(current))
    ? best.lines
    : undefined;
}

/** Why the files of these servers have no effect. */
export const describeDisagreement = (
  files: ReadonlyMap<string, ServerList>,
  current: ServerList,
): string | undefined => {
  const differing = [...files].filter(([, file]) => !haveSameNames(file.participants, current.participants));
  if (differing.length === 0) return undefined;
  const lists = differing.map(
    ([name, file]) => `the zoo.cfg of ${name} lists ${file.participants.join(', ')}`,
  );
  return (
    `A change of the participants is held back. They are ${current.participants.join(', ')}, but ${lists.sort().join('; ')}. ` +
    'It takes effect once a majority of the voters run with the same list, and more of the old and new participants have it than have the old one. ' +
    'Give every server the same server.N lines, and restart them one at a time.'
  );
};
