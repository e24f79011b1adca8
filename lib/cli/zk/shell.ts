import { Command, CommanderError } from 'commander';
import { suggest } from '../../config/index.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { badArgument } from '../../zookeeper/client/arguments.js';
import {
  ZooKeeperClient,
  ZooKeeperError,
  type ClientOptions,
  type SessionState,
  type WatchEvent,
} from '../../zookeeper/client/index.js';
import { SERVER_COMMANDS, type ShellCommand } from './commands.js';
import { EVENT_NAMES, formatEvent, splitWords } from './format.js';

const HISTORY_LINES = 1000;

const STATE_NAMES: Record<SessionState, string> = {
  connected: 'SyncConnected',
  readOnly: 'ConnectedReadOnly',
  disconnected: 'Disconnected',
  expired: 'Expired',
  authFailed: 'AuthFailed',
  closed: 'Closed',
};

const OWN_COMMANDS: Record<string, ShellCommand<Shell>> = {
  connect: { args: '[host:port]', run: (shell, [server]) => shell.connect(server) },
  close: { run: (shell) => shell.close() },
  printwatches: {
    args: '[on|off]',
    run(shell, args) {
      const [setting] = args as (string | undefined)[];
      if (setting === undefined) console.log(`printwatches is ${shell.printsWatches ? 'on' : 'off'}`);
      else if (setting === 'on' || setting === 'off') shell.printsWatches = setting === 'on';
      else throw badArgument(`printwatches takes on or off, not "${setting}".`);
    },
  },
  history: {
    run({ history }) {
      for (const [number, line] of [...history].slice(-11)) console.log(`${number} - ${line}`);
    },
  },
  redo: {
    args: '<number>',
    run(shell, [number]) {
      const words = splitWords(shell.history.get(Number(number)) ?? 'redo');
      if (words[0] === 'redo') throw badArgument(`There is no command ${number} to redo. See "history".`);
      return shell.execute(words);
    },
  },
  help: { run: () => console.log(usage()) },
  quit: { run: (shell) => (shell.hasQuit = true) },
};

export const COMMANDS = new Map(Object.entries<ShellCommand<Shell>>({ ...SERVER_COMMANDS, ...OWN_COMMANDS }));

const usageOf = (name: string, { flags = [], args = '' }: ShellCommand<Shell>): string =>
  [name, ...flags.map((flag) => `[${flag.replace('--', '-')}]`), args].join(' ').trim();

export const usage = (): string =>
  Array.from(COMMANDS, ([name, command]) => `  ${usageOf(name, command)}`).join('\n');

export const describeError = (error: unknown): string =>
  error instanceof ZooKeeperError || error instanceof QuorateError
    ? `${error.message} (${error.code})`
    : messageOf(error);

function parse(name: string, command: ShellCommand<Shell>, words: readonly string[]) {
  const { flags = [], args } = command;
  const parser = new Command(name).helpOption(false).exitOverride().showSuggestionAfterError(false);
  parser.configureOutput({ outputError: () => undefined });
  if (args) parser.arguments(args);
  for (const flag of flags) parser.option(flag);
  // zkCli writes long flags with one dash.
  const isLongFlag = (word: string): boolean => flags.some((flag) => flag.startsWith(`-${word} `));
  try {
    parser.parse(
      words.map((word) => (word.startsWith('-') && isLongFlag(word) ? `-${word}` : word)),
      { from: 'user' },
    );
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    throw badArgument(`${error.message.replace(/^error: |\.$/g, '')}. Usage: ${usageOf(name, command)}`);
  }
  const values = Object.entries(parser.opts<Record<string, string | true>>());
  return {
    args: parser.args as [string, string],
    flags: Object.fromEntries(values.map(([flag, value]) => [flag, value === true ? '' : value])),
  };
}

/** Runs commands on one session at a time. */
export class Shell {
  readonly history = new Map<number, string>();
  lineNumber = 0;
  printsWatches = true;
  hasQuit = false;
  /** Prints what comes unasked. */
  announce = (text: string): void => console.log(text);
  #client: ZooKeeperClient | undefined;

  constructor(
    private server: string,
    private readonly options: ClientOptions,
  ) {}

  get client(): ZooKeeperClient {
    if (this.#client) return this.#client;
    throw new QuorateError('NOT_CONNECTED', 'Not connected. Use "connect".');
  }

  get isConnected(): boolean {
    return this.#client?.server !== undefined;
  }

  get prompt(): string {
    return `[zk: ${this.server}(${(this.#client?.state ?? 'closed').toUpperCase()}) ${this.lineNumber}] `;
  }

  readonly watcher = ({ type, path }: WatchEvent): void => {
    const name = EVENT_NAMES[type];
    if (name && this.printsWatches) this.announce(formatEvent(STATE_NAMES.connected, name, path));
  };

  async connect(server = this.server): Promise<void> {
    await this.close();
    this.#client = await ZooKeeperClient.connect(server, this.options);
    this.server = server;
    this.#client.on('state', (state) => {
      if (state !== 'closed' && this.printsWatches)
        this.announce(formatEvent(STATE_NAMES[state], 'None', 'null'));
    });
  }

  async close(): Promise<void> {
    await this.#client?.close();
    this.#client = undefined;
  }

  /** Takes a line as typed, or its words. Prints any error, and resolves to whether there was none. */
  async run(command: string | readonly string[]): Promise<boolean> {
    try {
      if (typeof command === 'string') {
        if (/^\s*(#|$)/.test(command)) return true;
        this.history.delete(this.lineNumber - HISTORY_LINES);
        this.history.set(this.lineNumber++, command);
      }
      await this.execute(typeof command === 'string' ? splitWords(command) : command);
      return true;
    } catch (error) {
      console.error(describeError(error));
      return false;
    }
  }

  async execute([name = '', ...words]: readonly string[]): Promise<void> {
    const command = COMMANDS.get(name);
    if (!command) {
      const nearest = suggest(name, [...COMMANDS.keys()]);
      const cure = nearest ? `Did you mean "${nearest}"?` : '"help" lists the commands.';
      throw badArgument(
        name === 'copy'
          ? 'Write "quorate zk copy", with its flags after it.'
          : `Command not found: ${name}. ${cure}`,
      );
    }
    const { args, flags } = parse(name, command, words);
    await command.run(this, args, flags);
  }
}
