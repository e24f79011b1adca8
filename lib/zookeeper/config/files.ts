import { fileURLToPath } from 'node:url';
import { parseLines, type Pair } from 'dot-properties';
import { errorAt } from '../../config/model/description.js';
import { isUrl, readText } from '../../config/source.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { Entry } from './entry.js';

export function localPath(source: string | URL): string {
  if (typeof source === 'string' && !isUrl(source)) return source;
  try {
    return fileURLToPath(source);
  } catch (cause) {
    const message =
      'Settings are read from local files only. Save the file on this machine and give its path.';
    throw new QuorateError('BAD_OPTION', message, { cause });
  }
}

/** The text of a file, with `\n` as its only line ending. `ifNotText` replaces the advice to save as UTF-8. */
export function readConfigFile(file: string, cureIfAbsent: string, ifNotText?: QuorateError): string {
  try {
    return readText(file, cureIfAbsent).replace(/\r\n?/g, '\n');
  } catch (cause) {
    if (ifNotText && cause instanceof QuorateError && cause.code === 'BAD_STACK') throw ifNotText;
    // The reader speaks of stack files.
    const message = messageOf(cause).replace(/an XML or JSON file|a stack file/, 'a configuration file');
    throw new QuorateError('BAD_OPTION', message, { cause });
  }
}

export const countLineEnds = (text: string): number => text.split('\n').length - 1;

const isPair = (node: { type: string }): node is Required<Pair> => node.type === 'PAIR';

/** The entries of a Java properties file, in order and with any repeats. */
export function readProperties(file: string, cureIfAbsent: string): Entry[] {
  const text = readConfigFile(file, cureIfAbsent);
  if (text.includes('\0')) {
    throw errorAt(file, 'BAD_OPTION', 'The file has zero bytes in it (it may be UTF-16). Save it as UTF-8.');
  }
  let line = 1;
  let countedTo = 0;
  return parseLines(text, true)
    .filter(isPair)
    .map(({ key, value, range: [keyStart, , valueStart, valueEnd] }) => {
      line += countLineEnds(text.slice(countedTo, keyStart));
      countedTo = keyStart;
      return new Entry(key.trim(), value.trim(), `${file}:${line}`, text.slice(valueStart, valueEnd));
    });
}
