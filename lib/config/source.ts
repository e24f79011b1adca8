import { existsSync, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { databaseKindOf } from '../core/database-url.js';
import { QuorateError } from '../core/errors.js';
import { errorAt, type Place, type StackDescription } from './model/description.js';
import { describeJson } from './json.js';
import { describeObject, type StackObject } from './object.js';
import { READY_STACKS } from './ready-stacks.js';
import { didYouMean, quote } from './model/wording.js';
import { describeXml, type XmlOptions } from './xml.js';
import { explainFileError } from '../core/system-errors.js';

/** Where a stack comes from: the name of a ready stack, the path or file URL of an XML or JSON file, or an object. */
export type StackSource = string | URL | StackObject;

export const MAX_STACK_FILE_BYTES = 1_000_000;

/** Reads a stack as it is written, without following its includes or `extends`. */
export function describeStack(source: StackSource): StackDescription {
  if (typeof source !== 'string' && !(source instanceof URL)) return describeObject(source);
  const ready = typeof source === 'string' ? describeReadyStack(source) : undefined;
  if (ready) return ready;
  const file = locate(source);
  const text = readText(file, 'Check the path, or name a ready stack without folder or extension.');
  return describeText(text, file, { rootMayBeLayer: false });
}

/** Undefined if no ready stack has that name. */
export function describeReadyStack(name: string): StackDescription | undefined {
  const stack = READY_STACKS.get(name);
  return stack === undefined ? undefined : describeObject(stack, () => `ready stack ${quote(name)}`);
}

/** Whether the text has neither folder nor extension, and so may be meant as the name of a ready stack. */
export const isBareName = (text: string): boolean => /^[\w-]*$/.test(text);

export function noSuchStack(name: string): string {
  const ready = [...READY_STACKS.keys()];
  return (
    `There is no ready stack or file named ${quote(name)}.${didYouMean(name, ready)} ` +
    `Name a ready stack (${ready.join(', ')}), or give the path of an XML or JSON file.`
  );
}

export function describeText(text: string, file: string, xmlOptions: XmlOptions): StackDescription {
  if (/^\s*</.test(text)) return { ...describeXml(text, file, xmlOptions), file };
  if (/^\s*[{[/]/.test(text)) return { ...describeJson(text, file), file };
  // It may be a secret's file, given by mistake, so none of it is shown.
  const cause = text.trim() === '' ? 'The file is empty.' : 'The file begins with neither < nor {.';
  throw errorAt(
    `${file}:1`,
    'BAD_STACK',
    `${cause} A stack is <config>...</config> or { "protocols": [...] }, in UTF-8.`,
  );
}

export const isUrl = (text: string): boolean => /^(file:|[a-z]{2,}:\/\/)/i.test(text);

function locate(source: string | URL): string {
  if (databaseKindOf(String(source)))
    throw new QuorateError(
      'STACK_NOT_FOUND',
      "A database's URL is no stack. Open a ready stack such as elastic, with the URL as the property discovery.",
    );
  if (source instanceof URL || isUrl(source)) return pathOfUrl(source, String(source));
  if (!isBareName(source) || existsSync(source)) return source;
  throw new QuorateError('STACK_NOT_FOUND', noSuchStack(source));
}

export function pathOfUrl(url: string | URL, place: Place): string {
  try {
    return fileURLToPath(url);
  } catch (cause) {
    const message = 'Stacks are read from local files only. Save it on this machine and give its path.';
    throw errorAt(place, 'STACK_NOT_FOUND', message, { cause });
  }
}

export function readText(file: string, cureIfAbsent: string): string {
  const bytes = readBytes(file, cureIfAbsent);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    const message = 'The file is not UTF-8 text (it may be UTF-16 or a Windows code page). Save it as UTF-8.';
    throw errorAt(file, 'BAD_STACK', message, { cause });
  }
}

function readBytes(file: string, cureIfAbsent: string): Buffer {
  const stats = reading(file, () => statSync(file, { throwIfNoEntry: false }));
  if (!stats) throw errorAt(file, 'STACK_NOT_FOUND', `There is no file at ${resolve(file)}. ${cureIfAbsent}`);
  // A pipe or a device has no size to check, and reading it might never end.
  if (!stats.isFile()) {
    throw errorAt(
      file,
      'STACK_NOT_FOUND',
      'This is not a regular file. Give the path of an XML or JSON file.',
    );
  }
  if (stats.size > MAX_STACK_FILE_BYTES) {
    const cause = `The file has ${stats.size} bytes, and a stack file may have ${MAX_STACK_FILE_BYTES}.`;
    throw errorAt(file, 'BAD_STACK', `${cause} Check that it is the right file.`);
  }
  return reading(file, () => readFileSync(file));
}

function reading<Result>(file: string, read: () => Result): Result {
  try {
    return read();
  } catch (cause) {
    const message = `The file cannot be read: ${explainFileError(cause)}`;
    throw errorAt(file, 'STACK_NOT_FOUND', message, { cause });
  }
}
