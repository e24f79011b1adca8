import { Channel, defineBlock } from '../../lib/index.js';

const blocksAt = new WeakMap();

/** Starts a member that hosts these implementations of `Machine` as binary blocks. */
export async function startWithRaw(sim, stack, name, machines, { env: extra, properties } = {}) {
  const blocks = Object.entries(machines).map(([name, machine]) =>
    defineBlock({ name, machine, encoding: 'binary' }),
  );
  const channel = await sim.start(name, (env) =>
    Channel.open(stack, { name, properties, blocks, env: { ...env, ...extra } }),
  );
  blocksAt.set(channel, blocks);
  await channel.connect();
  return channel;
}

/** Calls one of them with text. */
export function rawHandle(channel, machine) {
  const block = channel.block(blocksAt.get(channel).find(({ name }) => name === machine));
  return {
    submit: (text, options) => block.submit(Buffer.from(text), options),
    query: (text, options) => block.query(Buffer.from(text), options),
  };
}
