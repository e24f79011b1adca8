import { compile, javaVersions, Jvm } from './jvm.js';
import { withoutNamespace } from './namespace.js';
import { withProcesses } from './processes.js';
import { figuresOf, runWanted, wantedOf, warmUpCompilers } from './workloads.js';

const MAIN_CLASSES = { JGroups: 'GroupDriver', 'jgroups-raft': 'RaftDriver' };

let versions;

function whyMissing(system) {
  if (!process.env.JGROUPS_CLASSPATH) return `set JGROUPS_CLASSPATH to the jars of ${system}`;
  const notIsolated = withoutNamespace();
  if (notIsolated) return notIsolated;
  try {
    versions ??= javaVersions();
  } catch (error) {
    return `it needs a JDK, 17 or later, on the PATH (${error.message.split('\n')[0]})`;
  }
  const absent = ['JGroups', system].find((name) => !versions[name]);
  return absent && `JGROUPS_CLASSPATH has no ${absent} that this Java can load`;
}

/** One channel of a JVM, which answers the same calls as a member of ours. */
const channelOf = (jvm, index) => ({
  call(method, ...args) {
    const words = args.flatMap((arg) => (arg.measureMs === undefined ? arg : [arg.warmUpMs, arg.measureMs]));
    return jvm.call(method, index, ...words);
  },
});

/**
 * Three JVMs. Each opens a channel for every entry of `stacks`, so that they share one warm-up. An entry has
 * the `file` of a stack in the peer's jars, `edits` to it (see Stacks.java), and its `workloads`. Where
 * several stacks give the same figure, it must be a rate, and the highest counts.
 */
export function jgroupsTrial({ system = 'JGroups', group, stacks }) {
  async function measure(jvms, settings) {
    const groups = [];
    for (const [index, { file, edits = [], workloads }] of stacks.entries()) {
      if (wantedOf(workloads, settings).length === 0) continue;
      const members = jvms.map((jvm) => channelOf(jvm, index));
      // One by one, since members that start together may form separate groups, which take long to merge.
      for (const member of members) await member.call('open', file, ...edits);
      for (const member of members) await member.call('awaitMembers', members.length);
      groups.push({ workloads, members });
    }
    await warmUpCompilers(groups, settings);
    const figures = {};
    for (const { workloads, members } of groups) {
      for (const [key, value] of Object.entries(await runWanted(workloads, members, settings)))
        figures[key] = Math.max(value, figures[key] ?? 0);
    }
    return figures;
  }

  return {
    system,
    peer: true,
    group,
    figures: [...new Set(stacks.flatMap(({ workloads }) => figuresOf(workloads)))],
    missing: () => whyMissing(system),
    version: () => `${versions[system]} on Java ${versions.Java}`,
    async launch(settings) {
      const mainClass = MAIN_CLASSES[system];
      compile(mainClass, settings.directory);
      const spawn = (name) => new Jvm(mainClass, settings.directory, [name, settings.directory]);
      return withProcesses(settings, spawn, (jvms) => measure(jvms, settings));
    },
  };
}
