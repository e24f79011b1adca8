import { join } from 'node:path';
import { freePorts, Remote } from '../../dist/lib/cli/demo/remote.js';
import { childEnvironment } from './child.js';
import { NAMES, namesOf, withProcesses } from './processes.js';
import { figuresOf, runWanted, warmUpCompilers } from './workloads.js';

const DURABLE_STACKS = ['raft', 'zab'];

/** As `withProcesses`, for `size` processes that run a `script` of this folder. */
export function withScript({ script, size = NAMES.length, nodeFlags = [] }, settings, use) {
  const env = childEnvironment();
  const execArgv = [...settings.execArgv, ...nodeFlags];
  const spawn = () => new Remote(new URL(script, import.meta.url), { execArgv, env });
  return withProcesses(settings, spawn, use, namesOf(size));
}

/** V8 has compiled a member's paths after about 10 s of load. A JVM takes longer. */
export const SHARE_OF_LONG_WARM_UP = 1 / 4;

/** Processes that run `script`, and after `start` the `workloads`. The first `warmed` of those also warm the compiler up. */
export function scriptTrial({ script, size, nodeFlags, start, workloads, warmed = 0, ...description }) {
  return {
    ...description,
    figures: figuresOf(workloads),
    launch: (settings) =>
      withScript({ script, size, nodeFlags }, settings, async (members) => {
        await start(members, settings);
        const longWarmUpMs = settings.longWarmUpMs * SHARE_OF_LONG_WARM_UP;
        await warmUpCompilers([{ workloads: workloads.slice(0, warmed), members }], {
          ...settings,
          longWarmUpMs,
        });
        return runWanted(workloads, members, settings);
      }),
  };
}

/** Joins processes of member.js into one group on a built-in stack, with its defaults but for `properties`. */
export async function formGroup(members, { stack, properties, directory }) {
  const names = namesOf(members.length);
  const ports = await freePorts(names.length);
  const hosts = ports.map((port) => `127.0.0.1:${port}`);
  const started = names.map((name, place) => {
    const durable = DURABLE_STACKS.includes(stack) ? { members: names, data_dir: join(directory, name) } : {};
    const all = { bind_port: ports[place], hosts, ...durable, ...properties };
    return members[place].call('start', stack, name, all, names.length);
  });
  await Promise.all(started);
}

/** Three members, or `size`, in one group. */
export function quorateTrial({ stack, group = stack, properties, sharesDirectory = false, ...trial }) {
  const start = (members, { directory }) => {
    const shared = sharesDirectory ? { data_dir: join(directory, 'shared') } : {};
    return formGroup(members, { stack, properties: { ...shared, ...properties }, directory });
  };
  return scriptTrial({ system: 'Quorate', group, script: 'member.js', start, ...trial });
}

/** Three processes, each connected to the other two. `kind` names a transport of raw-member.js. */
export function rawTrial({ kind, workloads }) {
  async function start(members) {
    const ports = await Promise.all(members.map((member) => member.call('listen', kind)));
    await Promise.all(members.map((member, place) => member.call('connect', ports.toSpliced(place, 1))));
  }
  return scriptTrial({ system: 'raw sockets', group: kind, script: 'raw-member.js', start, workloads });
}

/** Three processes of raw-log-member.js. The first leads. */
export function rawLogTrial({ group, workloads }) {
  async function start(members, { directory }) {
    let port;
    for (const [place, member] of members.entries())
      port = await member.call('start', place, join(directory, `log-${place}`), port);
  }
  return scriptTrial({
    system: 'bare log',
    group,
    script: 'raw-log-member.js',
    start,
    workloads,
    warmed: Infinity,
  });
}
