import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SeededRandom } from '../../../lib/simulation/random.js';
import { Lan } from '../../support/lan.js';
import { blocks } from './blocks.js';
import { bullmq } from './bullmq.js';
import { Cluster } from './cluster.js';
import { History } from './history.js';
import { Load } from './load.js';
import { Nemesis } from './nemesis.js';
import { Scope } from './scope.js';
import { Soak } from './soak.js';
import { zookeeper } from './zookeeper.js';

export const TARGETS = { raft: blocks('raft'), zab: blocks('zab'), zookeeper, bullmq };

/** It allows for a lock that a killed member holds until its session times out. */
const RECOVERY_MS = 30_000;
const READING_MS = 120_000;

const listed = (counts) =>
  Object.entries(counts)
    .map(([what, count]) => `${count} ${what}`)
    .join(', ') || 'none';

/** One target, from empty disks to the final checks. Resolves to whether it passed. */
export async function run(name, { seed, minutes, rate, soak: isSoak, members }, interruption) {
  const random = new SeededRandom(seed);
  const drawn = random.pick([3, 5]);
  const size = members ?? drawn;
  const flags = `--target ${name} --seed ${seed} --members ${size} --minutes ${minutes} --rate ${rate}`;
  console.log(`npm run faults -- ${flags}${isSoak ? ' --soak' : ''}`);

  const directory = mkdtempSync(join(tmpdir(), `quorate-faults-${name}-`));
  const [scope, lan, history] = [new Scope(interruption), new Lan(), new History()];
  const cluster = new Cluster(scope, directory);
  const nemesis = new Nemesis(scope, cluster, random.fork(), { kills: !isSoak });
  const soak = isSoak ? new Soak(scope, cluster) : undefined;
  const recoveries = [];
  let summary;

  async function stages() {
    const secret = randomBytes(24).toString('hex');
    const target = TARGETS[name]({ lan, cluster, size, secret });
    const load = new Load(scope, target, history, random.fork(), { rate, fixedSize: isSoak });
    async function recover(when) {
      const start = performance.now();
      await scope.within(RECOVERY_MS, `Not all members served ${when}`, load.serveEverywhere());
      recoveries.push(`${((performance.now() - start) / 1000).toFixed(1)} s ${when}`);
    }

    for (const member of cluster.members) member.start();
    await recover('after the start');

    const end = performance.now() + minutes * 60_000;
    const parts = [nemesis.runUntil(end), load.runUntil(end), soak?.sampleUntil(end)];
    await scope.within(minutes * 60_000 + RECOVERY_MS, 'The faults did not end', Promise.all(parts));
    await recover('after the faults');
    await scope.within(RECOVERY_MS, 'A call never ended', load.drained());

    await Promise.all(cluster.members.map((member) => member.kill()));
    for (const member of cluster.members) member.start();
    await recover('after a kill of all');
    await scope.within(READING_MS, 'Not all keys could be read again', load.readAll());
    if (target.finish) summary = await scope.within(READING_MS, 'Work was left', target.finish(scope));
    history.checkAll();
    cluster.readLogs();
    load.checkProgress();
    soak?.check(target);
  }

  await stages().catch((error) => scope.fail(error));
  const { failure } = scope;
  scope.end();
  await lan.close();

  const say = (label, text) => console.log(`  ${label.padEnd(11)}${text}`);
  say('calls', `${listed(history.outcomes)}, on ${history.keyCount} keys`);
  if (summary) say('work', summary);
  say('faults', listed(nemesis.counts));
  say(
    'members',
    listed({ 'leader changes': cluster.leaderChanges, 'snapshots installed': cluster.installs }),
  );
  say('all served', recoveries.join(', ') || 'never');
  for (const [member, figures] of soak?.report() ?? []) say(member, figures);

  if (failure) {
    const evidence = { history: history.all(), faults: nemesis.journal, samples: soak?.samples ?? [] };
    for (const [file, records] of Object.entries(evidence))
      writeFileSync(
        join(directory, `${file}.jsonl`),
        records.map((one) => `${JSON.stringify(one)}\n`).join(''),
      );
    say('result', `FAILED. ${failure.message}`);
    say('kept', directory);
    return false;
  }
  rmSync(directory, { recursive: true });
  say('result', interruption.aborted ? 'interrupted' : 'passed');
  return !interruption.aborted;
}
