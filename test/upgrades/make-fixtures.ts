// Writes the fixtures of the current format: npx tsx test/upgrades/make-fixtures.ts
import { existsSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { simulate } from '../../lib/simulation/index.js';
import { FORMAT } from '../../lib/storage/open/identity.js';
import { create, ensemble, serverLine, set, standalone } from '../support/zk-sim.js';
import {
  DATA_DIR,
  diskOf,
  fixtureOf,
  getFiles,
  openMember,
  PHASES,
  writeFolder,
  ZOOKEEPER_DIR,
} from './world.js';

if (existsSync(fixtureOf(FORMAT)))
  throw new Error(
    `Format ${FORMAT} has its fixtures, which must stay as their release wrote them. Raise FORMAT first.`,
  );

/** No test has it. With a test's seed, its member would draw the id of the fixture's. */
const SEED = 'fixtures';

/** By a kill, so that locks and sessions stay, and the last segment is open. */
async function filesOf(sim, host, folder) {
  await sim.sleep(1100);
  sim.crash(host, { keepUnsynced: true });
  return getFiles(await diskOf(sim, host), folder);
}

async function fillMember(sim) {
  const { channel, counter, map, diary, lock, call } = await openMember(sim);
  const tokens = {};
  for (const [handle, phase] of PHASES.entries()) {
    await counter.add(10, { idempotencyKey: phase });
    await map.set(phase, { price: handle + 1 });
    await map.set(`${phase} gone`, 0);
    await map.delete(`${phase} gone`);
    await diary.submit(phase);
    await call(`${phase}/deposit`, { clientId: 'till', handle: 0, params: [100 + handle] });
    tokens[phase] = await new Promise((held) => {
      lock(phase)
        .run(({ token }) => new Promise(() => held(String(token))))
        .catch(() => {});
    });
    // A backup takes a snapshot.
    if (phase === 'early') await buffer(channel.backup());
  }
  return { channel, tokens };
}

const { raft, tokens } = await simulate({ seed: SEED }, async (sim) => {
  const { tokens } = await fillMember(sim);
  return { tokens, raft: await filesOf(sim, 'A', DATA_DIR) };
});

const backup = await simulate({ seed: SEED }, async (sim) =>
  buffer((await fillMember(sim)).channel.backup()),
);

const { zookeeper, session } = await simulate({ seed: SEED }, async (sim) => {
  const server = await standalone(sim, { 'quorate.consensus': 'zab' });
  const wire = await server.connect({ timeoutMs: 40_000 });
  for (const phase of PHASES) {
    await wire.ok(create(`/${phase}`, { data: 'first' }));
    await wire.ok(set(`/${phase}`, phase));
    await wire.ok(create(`/${phase}/turn-`, { flags: 2 }));
    await wire.ok(create(`/${phase}/mine`, { flags: 1, acl: [{ perms: 1, scheme: 'world', id: 'anyone' }] }));
    if (phase === 'early') await buffer(server.process.channel.backup());
  }
  const { sessionId, password } = wire.session;
  await sim.sleep(100);
  // After a clean close the last segment has no 64 KiB of zeros.
  await server.process.close();
  return {
    session: { id: String(sessionId), password: password.toString('hex') },
    zookeeper: await getFiles(await diskOf(sim, server.name), ZOOKEEPER_DIR),
  };
});

// After a reconfig, the list of servers comes from the backup, and no zoo.cfg can replace it.
const zookeeperBackup = await simulate({ seed: SEED }, async (sim) => {
  const [leader] = await ensemble(sim, { reconfigEnabled: true, skipACL: 'yes' });
  const wire = await leader.connect();
  await wire.ok(create('/kept', { data: 'whole' }));
  await wire.ok({ op: 'reconfig', joining: `server.4=${serverLine(4, 'observer')}` });
  return buffer(leader.process.channel.backup());
});

writeFolder(fixtureOf(FORMAT), { 'zookeeper-backup': zookeeperBackup });
writeFolder(fixtureOf(FORMAT, 'raft'), raft);
writeFolder(fixtureOf(FORMAT, 'zookeeper', 'quorate'), zookeeper);
writeFolder(fixtureOf(FORMAT), { backup, 'facts.json': `${JSON.stringify({ tokens, session }, null, 2)}\n` });
