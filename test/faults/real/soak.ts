import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const SAMPLES = 120;
const MIN_INTERVAL_MS = 1000;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const peak = (values) => Math.max(...values);
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(2)} MB`;

/** How a quarter's samples become one figure, and how far the last quarter's may exceed the second's. */
const RULES = {
  heap: { figure: median, limit: (early) => early * 1.05 + 500_000, show: megabytes },
  rss: { figure: median, limit: (early) => early * 1.1 + 10_000_000, show: megabytes },
  descriptors: { figure: median, limit: (early) => early + 3, show: String },
  // The log grows and is trimmed in turn, a whole segment at a time, and a quarter may miss the highest peak.
  disk: { figure: peak, limit: (early, { segmentBytes }) => early + segmentBytes + 32_000, show: megabytes },
};

/** A file may go while it is counted. */
const bytesIn = (directory) =>
  readdirSync(directory, { recursive: true })
    .map((file) => statSync(join(directory, file), { throwIfNoEntry: false }))
    .reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);

/** Watches what long-lived members hold. The first quarter of the time is their warm-up. */
export class Soak {
  samples = [];

  constructor(scope, cluster) {
    Object.assign(this, { scope, cluster });
  }

  async sampleUntil(end) {
    const start = performance.now();
    const intervalMs = Math.max(MIN_INTERVAL_MS, (end - start) / SAMPLES);
    const sample = async ({ name, remote, dataDir }) => {
      const quarter = Math.ceil((4 * (performance.now() - start)) / (end - start));
      this.samples.push({ name, quarter, ...(await remote.call('vitals')), disk: bytesIn(dataDir) });
    };
    while (performance.now() + intervalMs < end) {
      await this.scope.sleep(intervalMs);
      // Not awaited, since a member may be paused before it answers.
      for (const member of this.cluster.members) if (!member.isPaused) this.scope.watch(sample(member));
    }
  }

  check(target) {
    for (const { name } of this.cluster.members) {
      const trends = this.#trendsOf(name);
      if (trends.length === 0) throw new Error(`The soak was too short to measure ${name}.`);
      for (const { what, early, late, limit, show } of trends)
        if (late > limit(early, target))
          throw new Error(
            `${name}: ${what} grew from ${show(early)} to ${show(late)}, past ${show(limit(early, target))}.`,
          );
    }
  }

  report() {
    const describe = ({ what, early, late, show }) => `${what} ${show(early)} to ${show(late)}`;
    return this.cluster.members.map(({ name }) => [
      name,
      this.#trendsOf(name).map(describe).join(', ') || 'too few samples',
    ]);
  }

  #trendsOf(name) {
    const quarters = [2, 4].map((quarter) =>
      this.samples.filter((one) => one.name === name && one.quarter === quarter),
    );
    if (quarters.some((samples) => samples.length === 0)) return [];
    return Object.entries(RULES).map(([what, rule]) => {
      const [early, late] = quarters.map((samples) => rule.figure(samples.map((one) => one[what])));
      return { what, early, late, ...rule };
    });
  }
}
