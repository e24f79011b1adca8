import { isLoopback } from '../../lib/core/address.js';
import { majorityOf } from '../../lib/consensus/voters/configuration.js';
import type { Member } from '../../lib/core/member.js';

const hostOf = ({ address: { host } }: Member): string => (isLoopback(host) ? 'loopback' : host);

/**
 * Chooses the voters from candidates in order of preference, taking one from each host in turn. Returns
 * up to `most`. Returns fewer if only a smaller set keeps a majority after the loss of any one host.
 */
export function spreadOverHosts(candidates: readonly Member[], most: number): Member[] {
  const counts = new Map<string, number>();
  const ranked = candidates
    .map((member) => {
      const onHost = (counts.get(hostOf(member)) ?? 0) + 1;
      counts.set(hostOf(member), onHost);
      return { member, onHost };
    })
    .sort((a, b) => a.onHost - b.onHost)
    .slice(0, most);
  const lastSafe = ranked.findLastIndex(({ onHost }, index) => index + 1 - onHost >= majorityOf(index + 1));
  return ranked.slice(0, lastSafe < 0 ? most : lastSafe + 1).map(({ member }) => member);
}
