import type { Timer } from '../../lib/core/env.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';

export const merge = defineLayer(
  {
    name: 'MERGE',
    summary: 'Keeps a coordinator searching for other parts of its cluster, which GMS then unites.',
    options: {
      min_interval: option.duration().default(250).describe('The time from a new view to the first search.'),
      max_interval: option.duration().default(2000).describe('The time between searches doubles up to this.'),
    },
    requires: ['discovery'],
  },
  (stack, { min_interval: minMs, max_interval: maxMs }) => {
    const { clock, random } = stack.env;
    const discovery = stack.service('discovery');
    let timer: Timer | undefined;

    function searchAfter(intervalMs: number): void {
      // Random, so that two coordinators do not keep crossing each other's requests.
      timer = clock.after(intervalMs * (0.75 + random.fraction() / 4), () => {
        searchAfter(Math.min(2 * intervalMs, maxMs));
        discovery.search();
      });
    }

    return {
      view({ coordinator }) {
        timer?.cancel();
        if (coordinator.id === stack.self.id) searchAfter(Math.min(minMs, maxMs));
      },
    };
  },
);
