import { formatAddress, type Address } from '../../lib/core/address.js';
import type { Timer } from '../../lib/util/clock.js';
import { defineLayer } from '../../lib/core/layer.js';
import { includesMember } from '../../lib/core/member.js';
import { option } from '../../lib/core/options.js';

/** How long a former member's address is tried. It may soon be another program's. */
const REMEMBER_MS = 600_000;
const MAX_REMEMBERED = 32;

export const merge = defineLayer(
  {
    name: 'MERGE',
    summary:
      'Searches for other groups of the same cluster, such as a partition leaves behind. GMS then merges them.',
    options: {
      min_interval: option.duration().default(250).describe('The time from a new view to the first search.'),
      max_interval: option
        .duration()
        .default(2000)
        .describe(
          'The longest time between searches. The time doubles after each search until it reaches this.',
        ),
    },
    requires: ['discovery'],
  },
  (stack, { min_interval: minMs, max_interval: maxMs }) => {
    const { clock, random } = stack.env;
    const discovery = stack.service('discovery');
    let timer: Timer | undefined;
    /**
     * The addresses of members that have left, oldest first. Discovery may list only a few hosts, and those may be
     * gone.
     */
    const lost = new Map<string, { address: Address; leftAt: number }>();

    function searchAfter(intervalMs: number): void {
      // Random, so that two coordinators do not keep crossing each other's requests.
      timer = clock.after(intervalMs * (0.75 + random.fraction() / 4), () => {
        searchAfter(Math.min(2 * intervalMs, maxMs));
        discovery.search();
        for (const [key, { address, leftAt }] of lost) {
          if (clock.now() - leftAt < REMEMBER_MS) discovery.ask(address);
          else lost.delete(key);
        }
      });
    }

    /**
     * In a partial partition, this member may be the only one that reaches another group. So the other members search
     * too, in rotation.
     */
    function searchInRotationAfter(delayMs: number): void {
      timer?.cancel();
      timer = clock.after(delayMs, () => {
        searchInRotationAfter(maxMs * (stack.view?.members.length ?? 1));
        discovery.search();
      });
    }

    return {
      notice(notice) {
        const { view } = stack;
        if (notice.type !== 'found' || !notice.viewSummary || !view || view.coordinator.id === stack.self.id)
          return;
        // Search again soon. The coordinators' first messages to each other are lost while they look for a relay.
        if (!includesMember(view.members, notice.member)) searchInRotationAfter(maxMs);
      },
      view({ coordinator, members, left }) {
        for (const { address } of left) lost.set(formatAddress(address), { address, leftAt: clock.now() });
        for (const { address } of members) lost.delete(formatAddress(address));
        for (const key of [...lost.keys()].slice(0, -MAX_REMEMBERED)) lost.delete(key);
        timer?.cancel();
        if (coordinator.id === stack.self.id) searchAfter(Math.min(minMs, maxMs));
        else searchInRotationAfter(maxMs * (1 + members.findIndex(({ id }) => id === stack.self.id)));
      },
    };
  },
);
