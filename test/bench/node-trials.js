import { join } from 'node:path';
import { freePorts, Remote } from '../../dist/lib/cli/demo/remote.js';
import { NAMES, withProcesses } from './processes.js';
import { figuresOf, runWanted } from './workloads.js';

const DURABLE_STACKS = ['raft', 'zab'];

function trial({ script, start, workloads, ...description }) {
  // A secret in the caller's environment would turn every row into a row with a secret.
  const env = { ...process.env, QUORATE_SECRET: undefined };
  return {
    ...description,
    figures: figuresOf(workloads),
    launch(settings) {
      const spawn = () => new Remote(new URL(script, import.meta.url), { execArgv: settings.execArgv, env });
      return withProcesses(settings, spawn, async (members) => {
        await start(members, settings);
        return runWanted(workloads, members, settings);
      });
    },
  };
}

/** Three members on a built-in stack, with its defaults but for `properties`. */
export function quorateTrial({ stack, group = stack, properties, workloads, missing }) {
  async function start(members, { directory }) {
    const ports = await freePorts(NAMES.length);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const started = NAMES.map((name, place) => {
      const durable = DURABLE_STACKS.includes(stack) ? { data_dir: join(directory, name) } : {};
      const all = { bind_port: ports[place], hosts, ...durable, ...properties };
      return members[place].call('start', stack, name, all, NAMES.length);
    });
    await Promise.all(started);
  }
  return trial({ system: 'Quorate', group, script: 'member.js', start, workloads, missing });
}

/** Three processes, each with a TCP connection to the other two. */
export function rawTrial({ group, echoes = false, workloads }) {
  async function start(members) {
    const ports = await Promise.all(members.map((member) => member.call('listen', echoes)));
    await Promise.all(members.map((member, place) => member.call('connect', ports.toSpliced(place, 1))));
  }
  return trial({ system: 'raw sockets', group, script: 'raw-member.js', start, workloads });
}
