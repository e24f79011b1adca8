import { builtIns } from '../../lib/built-in.js';
import { setUp } from '../../lib/channel/setup.js';
import { Channel } from '../../lib/index.js';
import { clientOf } from '../../lib/machines/machine-client.js';

/** Starts a member that hosts these implementations of `Machine` as they are, with no adapter in between. */
export async function startWithRaw(sim, stack, name, machines, { env: extra, properties } = {}) {
  const all = { ...builtIns, machines: new Map([...builtIns.machines, ...Object.entries(machines)]) };
  const channel = await sim.start(
    name,
    (env) => new Channel(setUp(stack, { name, properties, env: { ...env, ...extra } }, all)),
  );
  await channel.connect();
  return channel;
}

/** Calls one of them with text. */
export function rawHandle(channel, machine) {
  const call = (kind) => (text, options) =>
    clientOf(channel, machine).call(
      machine,
      kind,
      () => Buffer.from(text),
      (result) => result,
      options,
    );
  return { submit: call('command'), query: call('query') };
}
