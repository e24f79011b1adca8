// One of three members with machines that misbehave. It runs the JSON commands on its stdin, and prints each outcome.
import { readFileSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Channel } from 'quorate';

const { name, properties, replica } = JSON.parse(process.argv[2]);

class Store {
  items = [];
  apply({ hang, crash, sleepMs, add, numbers, drop = 0 }) {
    if (hang || crash) writeSync(1, 'poisoned\n');
    while (hang);
    if (crash) process.kill(process.pid, 'SIGKILL');
    if (sleepMs) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, sleepMs);
    if (add) this.items.push(add);
    if (numbers) this.items.push(Array.from({ length: numbers }, (_, number) => ({ number })));
    return (this.items.length -= drop);
  }
  query() {
    return this.items.length;
  }
  *snapshot() {
    yield* this.items;
  }
  restore(item) {
    this.items.push(item);
  }
}

const stack = JSON.parse(readFileSync(new URL('../../stacks/raft.json', import.meta.url), 'utf8'));
Object.assign(
  stack.protocols.find(({ protocol }) => protocol === 'REPLICA'),
  replica,
);
const channel = await Channel.open(stack, { name, properties, machines: { store: () => new Store() } });
await channel.connect();
await channel.ready({ timeout: 120_000 });
const store = channel.machine('store');
console.log(`ready with ${await store.query()} items`);

for await (const line of createInterface(process.stdin)) {
  const { id, times = 1, atOnce = 1, freesMemory, ...command } = JSON.parse(line);
  const submit = () => store.submit(command, { freesMemory }).catch((error) => error.code);
  let outcome;
  for (let left = times; left > 0 && typeof outcome !== 'string'; left--)
    outcome = (await Promise.all(Array.from({ length: atOnce }, submit))).at(-1);
  console.log(`outcome ${id}: ${outcome}`);
}
await channel.close();
