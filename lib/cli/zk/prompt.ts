import { clearLine, cursorTo } from 'node:readline';
import { createInterface } from 'node:readline/promises';
import { childOf, nameOf, parentOf } from '../../zookeeper/protocol/paths.js';
import { COMMANDS, type Shell } from './shell.js';

const COMPLETION_TIMEOUT_MS = 2000;

/** What the last word could become, and that word. */
export async function complete(shell: Shell, line: string): Promise<[string[], string]> {
  const word = /\S*$/.exec(line)?.[0] ?? '';
  if (word === line.trimStart()) return [[...COMMANDS.keys()].filter((name) => name.startsWith(word)), word];
  if (!word.startsWith('/') || !shell.isConnected) return [[], word];
  const parent = parentOf(word);
  // A path that cannot be listed has no completions, and running the command will say why.
  const names = await shell.client.getChildren(parent, { timeout: COMPLETION_TIMEOUT_MS }).catch(() => []);
  const matches = names.filter((name) => name.startsWith(nameOf(word)));
  return [matches.sort().map((name) => childOf(parent, name)), word];
}

/** Resolves to false if a piped command failed. At a terminal the user has seen that already. */
export async function readCommands(shell: Shell): Promise<boolean> {
  const { stdin: input, stdout: output } = process;
  const isInteractive = input.isTTY;
  const completer = (line: string) => complete(shell, line);
  const lines = createInterface(isInteractive ? { input, output, completer, historySize: 1000 } : { input });
  let isOpen = true;
  let isWaiting = false;
  lines.once('close', () => (isOpen = false));
  const prompt = (): void => {
    isWaiting = isInteractive && isOpen;
    lines.setPrompt(shell.prompt);
    if (isWaiting) lines.prompt(true);
  };
  shell.announce = (text) => {
    if (isWaiting && cursorTo(output, 0)) clearLine(output, 0);
    console.log(text);
    if (isWaiting) prompt();
  };

  let allSucceeded = true;
  prompt();
  for await (const line of lines) {
    isWaiting = false;
    if (!(await shell.run(line))) allSucceeded = false;
    if (shell.hasQuit) break;
    prompt();
  }
  lines.close();
  // A pipe that stays open must not outlast `quit`.
  input.destroy();
  return allSucceeded || isInteractive;
}
