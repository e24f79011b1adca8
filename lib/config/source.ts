import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf, QuorateError } from '../core/errors.js';
import { errorAt, type Place, type StackDescription } from './description.js';
import { describeJson } from './json.js';
import { describeObject, type StackObject } from './object.js';
import { didYouMean, quote } from './wording.js';
import { describeXml, type XmlOptions } from './xml.js';

/** A ready stack's name, a path or file URL to XML or JSON, or a stack object. */
export type StackSource = string | URL | StackObject;

export const MAX_STACK_FILE_BYTES = 1_000_000;

export function describeStack(source: StackSource): StackDescription {
  if (typeof source !== 'string' && !(source instanceof URL)) return describeObject(source);
  const file = locate(source);
  const text = readText(file, 'Check the path, or name a ready stack without folder or extension.');
  return describeText(text, file, { rootMayBeLayer: false });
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
  if (source instanceof URL || isUrl(source)) return pathOfUrl(source, String(source));
  if (!/^[\w-]*$/.test(source)) return source;

  // By the package's own name, since this module lies at one depth in the source and another in dist.
  const folder = join(dirname(createRequire(import.meta.url).resolve('quorate/package.json')), 'stacks');
  const ready = readdirSync(folder)
    .filter((file) => file.endsWith('.xml'))
    .map((file) => basename(file, '.xml'))
    .sort();
  if (ready.includes(source)) return join(folder, `${source}.xml`);
  if (existsSync(source)) return source;
  throw new QuorateError(
    'STACK_NOT_FOUND',
    `There is no ready stack or file named ${quote(source)}.${didYouMean(source, ready)} ` +
      `Name a ready stack (${ready.join(', ')}), or give the path of an XML or JSON file.`,
  );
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
    const message = `The file cannot be read (${messageOf(cause)}). Check the path and its permissions.`;
    throw errorAt(file, 'STACK_NOT_FOUND', message, { cause });
  }
}
