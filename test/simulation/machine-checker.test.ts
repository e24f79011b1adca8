import { expect } from 'chai';
import { simulate } from '../../lib/simulation/index.js';
import { rejection } from '../support/sim.js';

/** A list with `padding` items to begin with, which answers every command in the same way. */
const list = (apply, padding) => () => ({
  items: Array.from({ length: padding }, (_, place) => place),
  apply(command) {
    apply(this.items, command);
  },
  snapshot() {
    return this.items;
  },
  restore(items) {
    this.items = items;
  },
});

/** Submits the commands from 1 on. */
const run = (apply, { names = [...'ABC'], padding = 0, isExpected = false, commands = 20 } = {}) =>
  simulate({ seed: 1 }, async (sim) => {
    if (isExpected) sim.expectFaulty('list');
    const [first] = await sim.cluster('raft', names, { machines: { list: list(apply, padding) } });
    for (let command = 1; command <= commands; command++)
      await first
        .machine('list')
        .submit(command)
        .catch(() => {});
    await sim.sleep(100);
  });

function pushThenThrow(items, command) {
  items.push(command);
  if (command === 17) throw new Error('Too late');
}

function setThenThrow(items, command) {
  items[0] = command;
  if (command === 17) throw new Error('Too late');
}

function drifting() {
  let calls = 0;
  return (items, command) => items.push(command === 17 ? calls++ : command);
}

describe("the simulator's check of users' machines", () => {
  for (const [size, padding] of [
    ['small', 0],
    ['large', 50_000],
  ]) {
    for (const [names, apply] of [
      [['A'], pushThenThrow],
      [[...'ABC'], setThenThrow],
    ]) {
      it(`fails a run in which an apply changes a ${size} state and then throws, with ${names.length} members`, async () => {
        const { code, message } = await rejection(run(apply, { names, padding }));
        expect(code).to.equal('MACHINE_FAILED');
        expect(message).to.match(
          /seed 1: At log index \d+, machine "list" changed its state and then threw "Too late"/,
        );
      });
    }

    it(`fails a run in which a ${size} state differs between replicas, although all results are equal`, async () => {
      const { code, message } = await rejection(run(drifting(), { padding }));
      expect(code).to.equal('DIVERGED');
      expect(message).to.match(
        /At log index \d+, machine "list" has another state at [ABC] than it had at [ABC]/,
      );
    });

    it(`passes an apply that throws before it changes a ${size} state`, () =>
      run((items, command) => (command % 5 ? items.push(command) : expect.fail()), { padding }));
  }

  for (const names of [['A'], [...'ABC']]) {
    it(`finds a repeatable change before a throw among many clean ones, with ${names.length} members`, async () => {
      const calls = [];
      const apply = (items, command) => {
        calls[command] = (calls[command] ?? 0) + 1;
        if (command === 399) items[0] = 'taken';
        if (command % 2) throw new Error(`No ${command}`);
      };
      const { message } = await rejection(run(apply, { names, padding: 2000, commands: 400 }));
      expect(message).to.include('changed its state and then threw "No 399"');
      expect(Math.max(...calls.slice(1))).to.equal(names.length);
    });
  }

  let saves = 0;
  for (const [what, members] of Object.entries({
    'stamps its snapshots': {
      snapshot() {
        return { ids: this.ids, savedAt: saves++ };
      },
    },
    'stamps its snapshots coarsely': {
      snapshot() {
        return { ids: this.ids, savedAt: Math.floor(saves++ / 7) };
      },
    },
    'restores its items in another order': {
      *snapshot() {
        for (let at = 0; at < this.ids.length; at += 4) yield { ids: this.ids.slice(at, at + 4) };
      },
      restore({ ids }) {
        this.ids.unshift(...ids);
      },
    },
  })) {
    it(`passes a machine that ${what}`, () =>
      simulate({ seed: 1 }, async (sim) => {
        const set = () => ({
          ids: [],
          apply(id) {
            if (id % 5 === 0) throw new Error('No');
            this.ids.push(id);
          },
          restore({ ids }) {
            this.ids = ids;
          },
          ...members,
        });
        const [first, , last] = await sim.cluster('raft', [...'ABC'], { machines: { set } });
        for (let id = 1; id < 20; id++) {
          await Promise.allSettled([first.machine('set').submit(id)]);
          if (id !== 8) continue;
          await last.backup().toArray();
          await (await sim.restart(last)).ready();
        }
        await sim.sleep(1000);
        await sim.channel('C').ready();
      }));
  }

  it('passes faults that the scenario expects', async () => {
    await run(pushThenThrow, { isExpected: true });
    await run(drifting(), { isExpected: true });
  });

  it('fails a run in which a replay differs and its member does not notice', async () => {
    const scenario = async (sim) => {
      let isRestarted = false;
      // No checkpoint covers a state of this size.
      const machines = {
        list: list((items, command) => (isRestarted ? items.unshift(command) : items.push(command)), 600_000),
      };
      const [only] = await sim.cluster('raft', ['A'], { machines });
      await only.machine('list').submit(1);
      isRestarted = true;
      await (await sim.restart(only)).ready();
    };
    expect(await rejection(simulate({ seed: 1 }, scenario))).to.include({ code: 'DIVERGED' });
  });

  it('does not compare the machines of two clusters', () =>
    simulate({ seed: 1 }, async (sim) => {
      const machines = { list: list((items, command) => items.push(command), 0) };
      const start = async (name) =>
        (await sim.cluster('local', [name], { machines }))[0].machine('list').submit(name);
      await Promise.all([start('A'), start('B')]);
    }));
});
