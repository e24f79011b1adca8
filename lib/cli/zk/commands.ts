import { readFileSync } from 'node:fs';
import { badArgument } from '../../zookeeper/client/arguments.js';
import {
  ZooKeeperError,
  type Stat,
  type Watcher,
  type ZooKeeperClient,
} from '../../zookeeper/client/index.js';
import { childOf } from '../../zookeeper/protocol/paths.js';
import { formatAclEntry, formatClientConfig, formatList, formatStat, parseAcl } from './format.js';
import { unlessGone, walk } from './walk.js';

/** By a flag's name: its value, or the empty string for one that takes none. */
type Flags = Partial<Record<string, string>>;

/** What a command that calls the server needs of the shell. */
export interface ShellSession {
  readonly client: ZooKeeperClient;
  /** Prints the events of the watches that commands set. */
  readonly watcher: Watcher;
}

export interface ShellCommand<Shell = ShellSession> {
  /** Both in commander's notation. */
  readonly flags?: readonly string[];
  readonly args?: string;
  /** `args` has as many words as were given, which is at least the required ones. */
  run(shell: Shell, args: [string, string, string?], flags: Flags): unknown;
}

const say = (text: string | number): void => console.log(String(text));
const watchOf = (shell: ShellSession, flags: Flags) => ({ watch: 'w' in flags ? shell.watcher : undefined });

function sayStat(flags: Flags, stat: Stat): void {
  if ('s' in flags) say(formatStat(stat));
}

function numberOf(flags: Flags, name: string): number | undefined {
  const text = flags[name];
  if (text === undefined || /^-?\d+$/.test(text)) return text === undefined ? undefined : Number(text);
  throw badArgument(`-${name} takes a whole number, not "${text}".`);
}

function fromBase64(text: string): Buffer {
  const bytes = Buffer.from(text, 'base64');
  if (bytes.toString('base64').replace(/=+$/, '') === text.replace(/=+$/, '')) return bytes;
  throw badArgument('With -b the data must be base64.');
}

/** A node's children first, then those of each child. */
async function listBelow(
  shell: ShellSession,
  path: string,
  children: readonly string[],
  flags: Flags,
): Promise<void> {
  const paths = children.toSorted().map((child) => childOf(path, child));
  paths.forEach((child) => say(child));
  for (const child of paths) {
    const below = await shell.client.getChildren(child, watchOf(shell, flags)).catch(unlessGone);
    await listBelow(shell, child, below ?? [], flags);
  }
}

/** Children first, since the change may take away the right to list them. */
async function changeTree(client: ZooKeeperClient, root: string, change: (path: string) => Promise<unknown>) {
  await walk(root, async (path) => {
    const listing = client.getChildren(path);
    const children = await (path === root ? listing : listing.catch(unlessGone));
    return children && { children, leave: () => change(path).catch(unlessGone) };
  });
}

const WATCH_TYPES = { c: 'children', d: 'data', p: 'persistent', r: 'recursive', a: 'any' } as const;

/** The commands that call the server. */
export const SERVER_COMMANDS: Record<string, ShellCommand> = {
  ls: {
    flags: ['-s', '-w', '-R'],
    args: '<path>',
    async run(shell, [path], flags) {
      const { children, stat } = await shell.client.getChildrenWithStat(path, watchOf(shell, flags));
      say('R' in flags ? path : formatList(children));
      if ('R' in flags) await listBelow(shell, path, children, flags);
      sayStat(flags, stat);
    },
  },
  get: {
    flags: ['-s', '-w', '-b'],
    args: '<path>',
    async run(shell, [path], flags) {
      const { data, stat } = await shell.client.getData(path, watchOf(shell, flags));
      say(data?.toString('b' in flags ? 'base64' : 'utf8') ?? 'null');
      sayStat(flags, stat);
    },
  },
  set: {
    flags: ['-s', '-b', '-v <version>'],
    args: '<path> <data>',
    async run({ client }, [path, text], flags) {
      const data = 'b' in flags ? fromBase64(text) : text;
      sayStat(flags, await client.setData(path, data, { version: numberOf(flags, 'v') }));
    },
  },
  create: {
    flags: ['-s', '-e', '-c', '-t <ttl>'],
    args: '<path> [data] [acl]',
    async run({ client }, [path, ...rest], flags) {
      const [data = null, acl] = rest as (string | undefined)[];
      const kind = { sequential: 's' in flags, ephemeral: 'e' in flags, container: 'c' in flags };
      const options = { ...kind, ttl: numberOf(flags, 't'), acl: acl === undefined ? acl : parseAcl(acl) };
      say(`Created ${await client.create(path, data, options)}`);
    },
  },
  delete: {
    flags: ['-v <version>'],
    args: '<path>',
    run: ({ client }, [path], flags) => client.delete(path, { version: numberOf(flags, 'v') }),
  },
  deleteall: {
    // zkCli's batch size. Deletes are pipelined whatever it is.
    flags: ['-b <ignored>'],
    args: '<path>',
    run({ client }, [root]) {
      if (root === '/') throw badArgument('deleteall does not take the root. Name the subtrees to delete.');
      return changeTree(client, root, (path) => client.delete(path));
    },
  },
  stat: {
    flags: ['-w'],
    args: '<path>',
    async run(shell, [path], flags) {
      const stat = await shell.client.exists(path, watchOf(shell, flags));
      if (!stat) throw new ZooKeeperError('NO_NODE', { path });
      say(formatStat(stat));
    },
  },
  getAcl: {
    flags: ['-s'],
    args: '<path>',
    async run({ client }, [path], flags) {
      const { acl, stat } = await client.getAcl(path);
      say(acl.map(formatAclEntry).join('\n'));
      sayStat(flags, stat);
    },
  },
  setAcl: {
    flags: ['-s', '-R', '-v <version>'],
    args: '<path> <acl>',
    async run({ client }, [root, text], flags) {
      const [acl, version] = [parseAcl(text), numberOf(flags, 'v')];
      const change = async (path: string): Promise<void> => {
        const stat = await client.setAcl(path, acl, { version });
        if (path === root) sayStat(flags, stat);
      };
      await ('R' in flags ? changeTree(client, root, change) : change(root));
    },
  },
  addauth: { args: '<scheme> <auth>', run: ({ client }, [scheme, auth]) => client.addAuth(scheme, auth) },
  whoami: {
    async run({ client }) {
      const identities = await client.whoAmI();
      say(['Auth scheme: User', ...identities.map(({ scheme, id }) => `${scheme}: ${id}`)].join('\n'));
    },
  },
  sync: { args: '<path>', run: ({ client }, [path]) => client.sync(path).then(() => say('Sync is OK')) },
  addWatch: {
    flags: ['-m <PERSISTENT|PERSISTENT_RECURSIVE>'],
    args: '<path>',
    run({ client, watcher }, [path], { m: mode = 'PERSISTENT_RECURSIVE' }) {
      if (!/^PERSISTENT(_RECURSIVE)?$/i.test(mode))
        throw badArgument(`-m takes PERSISTENT or PERSISTENT_RECURSIVE, not "${mode}".`);
      return client.addWatch(path, watcher, { recursive: mode.includes('_') });
    },
  },
  removewatches: {
    flags: ['-c', '-d', '-p', '-r', '-a', '-l'],
    args: '<path>',
    run({ client, watcher }, [path], flags) {
      if ('l' in flags && client.state === 'disconnected') return client.removeWatcher(path, watcher);
      const type = Object.entries(WATCH_TYPES).find(([flag]) => flag in flags)?.[1];
      return client.removeWatches(path, { type });
    },
  },
  getEphemerals: {
    args: '[path]',
    run: async ({ client }, [path]) => say(formatList(await client.getEphemerals(path))),
  },
  getAllChildrenNumber: {
    args: '<path>',
    run: async ({ client }, [path]) => say(await client.getAllChildrenNumber(path)),
  },
  config: {
    flags: ['-c', '-w', '-s'],
    async run(shell, _, flags) {
      const { data, stat } = await shell.client.getConfig(watchOf(shell, flags));
      const text = data?.toString() ?? '';
      say('c' in flags ? formatClientConfig(text) : text);
      sayStat(flags, stat);
    },
  },
  reconfig: {
    flags: ['-s', '-v <hex>', '--file <path>', '--members <servers>', '--add <servers>', '--remove <ids>'],
    async run({ client }, _, flags) {
      const { v: version, file, members } = flags;
      if (version !== undefined && !/^[\da-f]+$/i.test(version))
        throw badArgument(`-v takes the version as "config" prints it, not "${version}".`);
      if (file !== undefined && members !== undefined) throw badArgument('Give -file or -members, not both.');
      const lines = file === undefined ? undefined : readFileSync(file, 'utf8').split('\n');
      const { data, stat } = await client.reconfig({
        add: flags.add?.split(','),
        remove: flags.remove?.split(','),
        members:
          members?.split(',') ?? lines?.map((line) => line.trim()).filter((line) => /^[^#!]/.test(line)),
        fromVersion: version === undefined ? undefined : BigInt(`0x${version}`),
      });
      say(`Committed new configuration:\n${data?.toString() ?? ''}`);
      sayStat(flags, stat);
    },
  },
};
