// Real channels on a virtual clock, network and disk: node examples/ledger/ledger.test.js
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { simulate } from 'quorate/testing';
import { LedgerV1 } from './ledger-v1.js';
import { LedgerV2 } from './ledger-v2.js';

// The same seed gives the same run.
const seed = process.env.SEED ?? 1;
const NAMES = ['A', 'B', 'C'];

const ledgerAt = (channel) => channel.machine('ledger');
const balancesAt = (channel) =>
  Promise.all(['ada', 'bob', 'cy'].map((name) => ledgerAt(channel).query(name)));
const deposit = (to, cents) => ({ type: 'deposit', to, cents });
const transfer = (from, to, cents) => ({ type: 'transfer', from, to, cents });
const overdraft = { type: 'grantOverdraft', to: 'ada', cents: 50 };

async function deploy(sim, name, Ledger, options) {
  await sim.channel(name).close();
  const channel = await sim.open('raft', { name, machines: { ledger: () => new Ledger(options) } });
  await channel.connect();
  await channel.ready();
  return ledgerAt(channel);
}

test('money is not spent twice across a partition', () =>
  simulate({ seed }, async (sim) => {
    const channels = await sim.cluster('raft', NAMES, { machines: { ledger: () => new LedgerV2() } });
    await ledgerAt(channels[0]).submit(deposit('ada', 100));

    const leader = sim.channel(channels[0].status().leader);
    const majority = channels.filter((channel) => channel !== leader);
    sim.partition([leader], majority);

    // Both sides try to spend the same 100 cents. The cut-off leader cannot learn what became of its attempt.
    const payBob = (options) =>
      ledgerAt(leader).submit(transfer('ada', 'bob', 100), { idempotencyKey: 'invoice-7', ...options });
    await assert.rejects(payBob({ timeout: 5000 }), { code: 'OUTCOME_UNKNOWN' });
    await ledgerAt(majority[0]).submit(transfer('ada', 'cy', 100));

    // The key makes it safe to ask again.
    sim.heal();
    await assert.rejects(payBob(), { code: 'REJECTED', message: 'ada cannot pay 100' });
    for (const channel of channels) assert.deepEqual(await balancesAt(channel), [0, 0, 100]);
  }));

test('a rolling upgrade keeps the balances, and overdrafts begin when it is complete', () =>
  simulate({ seed }, async (sim) => {
    const [first] = await sim.cluster('raft', NAMES, { machines: { ledger: () => new LedgerV1() } });
    await ledgerAt(first).submit(deposit('ada', 100));

    for (const name of ['A', 'B']) {
      const ledger = await deploy(sim, name, LedgerV2);
      await ledger.submit(transfer('ada', 'bob', 10));
      await assert.rejects(ledger.submit(overdraft), { message: /Version 1 has no command/ });
    }

    const ledger = await deploy(sim, 'C', LedgerV2);
    await ledger.submit(overdraft);
    await ledger.submit(transfer('ada', 'cy', 130));
    for (const name of NAMES) assert.deepEqual(await balancesAt(sim.channel(name)), [-50, 20, 130]);

    // There is no way back: the old code would misread the log.
    await assert.rejects(
      deploy(sim, 'C', LedgerV1),
      (error) => (error.cause ?? error).code === 'MACHINE_TOO_OLD',
    );
  }));

test('a deploy that holds the version back can be rolled back', () =>
  simulate({ seed }, async (sim) => {
    async function deployAll(Ledger, options) {
      for (const name of NAMES) await deploy(sim, name, Ledger, options);
      return ledgerAt(sim.channel('A'));
    }
    const [first] = await sim.cluster('raft', NAMES, { machines: { ledger: () => new LedgerV1() } });
    await ledgerAt(first).submit(deposit('ada', 100));

    const held = await deployAll(LedgerV2, { holdVersion: 1 });
    await held.submit(transfer('ada', 'bob', 10));
    await assert.rejects(held.submit(overdraft), { message: /Version 1 has no command/ });

    const rolledBack = await deployAll(LedgerV1);
    assert.equal(await rolledBack.query('bob'), 10);

    // Once the new code has proved itself, a deploy without the hold raises the version.
    await (await deployAll(LedgerV2)).submit(overdraft);
  }));
