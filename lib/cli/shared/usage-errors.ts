import type { OutputConfiguration } from 'commander';
import { HIDDEN, mayHoldPassword } from '../../core/secret.js';

const SECRET_CURE =
  'Give a secret in QUORATE_SECRET. The commands that call a member also take --secret-file.\n';

/** Whatever is attached to an unknown flag's name. */
const UNKNOWN_FLAG =
  /^(error: unknown option '(?:--[\w-]*(?![\w-])|-[^-]))[^]+('(?:\n\(Did you mean .*)?\n)$/;
const REFUSED_WORD =
  /^error: (?:(?:option '.*?' argument|command-argument value) '([^]+)' is invalid|unknown command '([^]+)')/;

function redact(message: string): string {
  const [, value, command] = REFUSED_WORD.exec(message) ?? [];
  const word = value ?? command;
  if (word === undefined) return message.replace(UNKNOWN_FLAG, `$1...$2`);
  if (message.startsWith("error: option '-D"))
    return message.replace(`'${word}' is invalid`, `'${HIDDEN}' is invalid`);
  return /(secret|password)s?[=:\s]/i.test(word) || mayHoldPassword(word)
    ? message.replaceAll(word, HIDDEN)
    : message;
}

/** Commander echoes what it refuses, and stderr ends up in logs. Subcommands that are added later inherit this. */
export const WITHOUT_SECRETS: OutputConfiguration = {
  outputError: (message, write) => write(redact(message) + (/secret/i.test(message) ? SECRET_CURE : '')),
};
