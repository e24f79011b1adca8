import { dirname, isAbsolute, join, resolve } from 'node:path';
import { QuorateError } from '../core/errors.js';
import { errorAt, type Entry, type Setting, type StackDescription } from './model/description.js';
import type { Placeholders } from './model/placeholders.js';
import { describeText, isUrl, MAX_STACK_FILE_BYTES, pathOfUrl, readText } from './source.js';

const INCLUDE = 'include';
const FILE = 'file';
export const MAX_INCLUDE_DEPTH = 8;

/** Replaces each `<include file="...">` with the entries of that file. */
export function spliceIncludes(stack: StackDescription, placeholders: Placeholders): StackDescription {
  // A file counts each time that it is included, or a few small ones could multiply without bound.
  let includedBytes = 0;

  function splice({ entries, file: including }: StackDescription, chain: readonly string[]): Entry[] {
    return entries.flatMap((entry) => {
      if (entry.name !== INCLUDE) return entry;
      const refuse = (message: string) => errorAt(entry.place, 'BAD_STACK', message);
      const file = includedFile(entry, including, placeholders);
      if (chain.includes(resolve(file))) throw refuse(`${file} includes itself. Remove this <include>.`);
      if (chain.length > MAX_INCLUDE_DEPTH)
        throw refuse(`Includes nest more than ${MAX_INCLUDE_DEPTH} deep. Put the layers into fewer files.`);

      const text = readIncluded(entry, file);
      includedBytes += Buffer.byteLength(text);
      if (includedBytes > MAX_STACK_FILE_BYTES)
        throw refuse(`The included files have more than ${MAX_STACK_FILE_BYTES} bytes in all. Include less.`);
      const included = splice(describeText(text, file, { rootMayBeLayer: true }), [...chain, resolve(file)]);
      return entry.settings.filter(({ name }) => name !== FILE).reduce(override, included);
    });
  }

  return { ...stack, entries: splice(stack, [resolve(stack.file ?? '')]) };
}

function includedFile({ settings, place }: Entry, including: string | undefined, placeholders: Placeholders) {
  const setting = settings.find(({ name }) => name === FILE);
  const { value, names = [] } = setting ? placeholders.fill(setting) : {};
  if (typeof value !== 'string') {
    const cure =
      names[0] === undefined ? 'Write <include file="other.xml"/>.' : `Set the property ${names[0]}.`;
    throw errorAt(place, 'BAD_STACK', `This <include> names no file. ${cure}`);
  }
  const path = value.trim();
  if (isUrl(path)) return pathOfUrl(path, `${place}: ${path}`);
  return isAbsolute(path) ? path : join(dirname(including ?? '.'), path);
}

function readIncluded({ place }: Entry, file: string): string {
  try {
    return readText(file, 'Put it there: a path starts at the including file, and there is no class path.');
  } catch (cause) {
    if (!(cause instanceof QuorateError)) throw cause;
    throw errorAt(place, cause.code, `Cannot include ${cause.message}`, { cause });
  }
}

/** An attribute of the include replaces that attribute wherever it is set, or else goes to the first entry. */
function override(entries: Entry[], setting: Setting): Entry[] {
  const setters = entries.filter(({ settings }) => settings.some(({ name }) => name === setting.name));
  const targets = new Set(setters.length > 0 ? setters : entries.slice(0, 1));
  return entries.map((entry) =>
    targets.has(entry)
      ? { ...entry, settings: [...entry.settings.filter(({ name }) => name !== setting.name), setting] }
      : entry,
  );
}
