import { scriptTrial } from '../node-trials.js';
import { configureEnsemble } from '../servers/zookeeper.js';
import { allServing } from '../next-write.js';

async function start(members, { directory }) {
  const servers = await configureEnsemble(directory);
  await Promise.all(
    servers.map(({ configFile, port }, place) => members[place].call('start', configFile, port)),
  );
  await allServing(members);
}

export const zookeeperTrial = (group, workload) =>
  scriptTrial({ system: 'Quorate', group, script: 'zookeeper/member.js', start, workloads: [workload] });
