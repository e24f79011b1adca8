import { DemoCluster, NAMES } from './cluster.js';

const IN_FLIGHT = 50;
const ORDERS_PER_STEP = 2000;

async function tell(cluster: DemoCluster, stack: string, say: (line: string) => void): Promise<void> {
  await cluster.start(...NAMES);
  say(
    `Started ${NAMES.map((name) => `${name} (pid ${cluster.member(name).pid})`).join(', ')} from stacks/${stack}.xml.`,
  );
  const { view, leader, term } = await cluster.settle();
  say(`The view is [${view.join(', ')}], and ${leader} leads term ${term}.`);

  const writer = NAMES.find((name) => name !== leader) as string;
  await cluster.member(writer).call('startOrders', IN_FLIGHT);
  say(`${writer} takes orders, ${IN_FLIGHT} at a time. Each is a counter increment and a map write.`);
  await cluster.waitForMoreOrders(writer, ORDERS_PER_STEP);

  await cluster.kill(leader);
  say(`Killed the leader, ${leader}, with SIGKILL.`);
  const without = await cluster.settle();
  say(`The view is [${without.view.join(', ')}], and ${without.leader} leads term ${without.term}.`);
  await cluster.waitForMoreOrders(writer, ORDERS_PER_STEP);

  await cluster.start(leader);
  say(
    `Restarted ${leader} from its data directory. The view is [${(await cluster.settle()).view.join(', ')}].`,
  );
  const longestWaitMs = await cluster.stopOrders(writer);
  say(`No call failed, and the slowest order took ${Math.round(longestWaitMs)} ms.`);
  const total = await cluster.audit();
  say(
    `All ${total} acknowledged increments and ${total} map writes are at ${NAMES.join(', ')}, each exactly once.`,
  );
}

/** `quorate demo`. Rejects if anything was lost. */
export async function demo(stack: string, say: (line: string) => void): Promise<void> {
  const cluster = new DemoCluster(stack);
  const interrupted = new Promise<never>((_, reject) => {
    for (const signal of ['SIGINT', 'SIGTERM'])
      process.once(signal, () => reject(new Error('The demo was interrupted.')));
  });
  try {
    await Promise.race([tell(cluster, stack, say), interrupted]);
  } finally {
    await cluster.dispose();
  }
  say('Stopped the members and removed their data.');
}
