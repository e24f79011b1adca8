import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { QuorateError } from '../core/errors.js';
import { extend } from './extension.js';
import type { Catalog } from './model/catalog.js';
import {
  errorAt,
  isPosition,
  withSetting,
  type Entry,
  type Place,
  type Setting,
  type StackDescription,
} from './model/description.js';
import type { Placeholders } from './model/placeholders.js';
import {
  describeReadyStack,
  describeText,
  isBareName,
  isUrl,
  MAX_STACK_FILE_BYTES,
  noSuchStack,
  pathOfUrl,
  readText,
} from './source.js';

const INCLUDE = 'include';
const FILE = 'file';
export const MAX_INCLUDE_DEPTH = 8;

/** The two ways in which one stack refers to another, with the words that errors use for each. */
const REFERENCES = {
  include: { subject: '<include>', target: 'file', example: '<include file="other.xml"/>' },
  extend: {
    subject: '"extends"',
    target: 'stack',
    example: 'the name of a ready stack, or the path of a file',
  },
} as const;
type Verb = keyof typeof REFERENCES;

/** Follows `extends` and each `<include file="...">`, and returns a stack that refers to no other. */
export function flatten(
  stack: StackDescription,
  placeholders: Placeholders,
  catalog: Catalog,
): StackDescription {
  // A file counts each time that it is included, or a few small ones could multiply without bound.
  let includedBytes = 0;

  /** `chain` holds the files that lead to this stack, and its own. */
  function entriesOf({ entries, base, file }: StackDescription, chain: readonly string[]): Entry[] {
    const inherited = base && entriesOfBase(base, file, chain);
    const own = entries.flatMap((entry) => {
      if (entry.name !== INCLUDE) return entry;
      const setting = entry.settings.find(({ name }) => name === FILE);
      const path = pathFrom(file, targetOf('include', setting, entry.place), entry.place);
      return entry.settings
        .filter(({ name }) => name !== FILE)
        .reduce(
          (included, setting) =>
            base && isPosition(setting)
              ? included.map((each) => withSetting(each, setting))
              : override(included, setting),
          entriesOfFile('include', path, entry.place, chain),
        );
    });
    return inherited ? extend(inherited, own, placeholders, catalog) : own;
  }

  function entriesOfBase(base: Setting, file: string | undefined, chain: readonly string[]): Entry[] {
    const target = targetOf('extend', base, base.place);
    const ready = describeReadyStack(target);
    if (ready) return entriesOf(ready, chain);
    const path = pathFrom(file, target, base.place);
    if (isBareName(target) && !existsSync(path))
      throw errorAt(base.place, 'STACK_NOT_FOUND', noSuchStack(target));
    return entriesOfFile('extend', path, base.place, chain);
  }

  function entriesOfFile(verb: Verb, file: string, place: Place, chain: readonly string[]): Entry[] {
    const refuse = (message: string) => errorAt(place, 'BAD_STACK', message);
    if (chain.includes(resolve(file)))
      throw refuse(`${file} ${verb}s itself. Remove this ${REFERENCES[verb].subject}.`);
    if (chain.length > MAX_INCLUDE_DEPTH)
      throw refuse(`Includes nest more than ${MAX_INCLUDE_DEPTH} deep. Put the layers into fewer files.`);

    const text = readReferenced(verb, file, place);
    includedBytes += Buffer.byteLength(text);
    if (includedBytes > MAX_STACK_FILE_BYTES)
      throw refuse(`The included files have more than ${MAX_STACK_FILE_BYTES} bytes in all. Include less.`);
    const described = describeText(text, file, { rootMayBeLayer: verb === 'include' });
    return entriesOf(described, [...chain, resolve(file)]);
  }

  function targetOf(verb: Verb, setting: Setting | undefined, place: Place): string {
    const { value, names = [] } = setting ? placeholders.fill(setting) : {};
    if (typeof value === 'string') return value.trim();
    const { subject, target, example } = REFERENCES[verb];
    const cure = names[0] === undefined ? `Write ${example}.` : `Set the property ${names[0]}.`;
    throw errorAt(place, 'BAD_STACK', `This ${subject} names no ${target}. ${cure}`);
  }

  return { place: stack.place, entries: entriesOf(stack, [resolve(stack.file ?? '')]) };
}

/** A relative path starts at the file that gives it, or for a stack object at the working directory. */
function pathFrom(file: string | undefined, path: string, place: Place): string {
  if (isUrl(path)) return pathOfUrl(path, `${place}: ${path}`);
  return isAbsolute(path) ? path : join(dirname(file ?? '.'), path);
}

function readReferenced(verb: Verb, file: string, place: Place): string {
  try {
    return readText(file, 'Put it there: a path starts at the including file, and there is no class path.');
  } catch (cause) {
    if (!(cause instanceof QuorateError)) throw cause;
    throw errorAt(place, cause.code, `Cannot ${verb} ${cause.message}`, { cause });
  }
}

/** An attribute of the include replaces that attribute wherever it is set, or else goes to the first entry. */
function override(entries: Entry[], setting: Setting): Entry[] {
  const setters = entries.filter(({ settings }) => settings.some(({ name }) => name === setting.name));
  const targets = new Set(setters.length > 0 ? setters : entries.slice(0, 1));
  return entries.map((entry) => (targets.has(entry) ? withSetting(entry, setting) : entry));
}
