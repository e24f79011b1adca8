import { pipeline } from 'node:stream/promises';
import { ReplicatedMap } from '../../blocks/map/replicated-map.js';
import { refuseArgument } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import { printable } from '../../util/printable.js';
import { EXIT, jsonLine } from '../operate/output.js';
import { withClient, type ClientFlags } from './connect.js';

const codec = {
  encode: (value: unknown): Buffer => Buffer.from(JSON.stringify(value)),
  /** A map with a codec of its own holds other bytes. */
  decode(bytes: Buffer): unknown {
    try {
      return JSON.parse(bytes.toString());
    } catch {
      return { base64: bytes.toString('base64') };
    }
  },
};

const withMap = <T>(name: string, flags: ClientFlags, use: (map: ReplicatedMap) => Promise<T>): Promise<T> =>
  withClient(flags, (client) => use(new ReplicatedMap(client, name, { codec })));

/** Goes no faster than the reader of stdout, and stops if that does. */
async function print(text: AsyncIterable<string>): Promise<void> {
  await pipeline(text, process.stdout, { end: false }).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== 'EPIPE') throw error;
  });
}

function notFound(name: string, key: string, { json }: ClientFlags): void {
  if (json) console.log(jsonLine({ key, found: false }));
  else console.error(printable(`Map "${name}" has no entry "${key}".`));
  process.exitCode = EXIT.notFound;
}

export async function get(name: string, key: string, flags: ClientFlags): Promise<void> {
  const entry = await withMap(name, flags, (map) => map.getEntry(key, { timeout: flags.timeout }));
  if (!entry) return notFound(name, key, flags);
  console.log(jsonLine(flags.json ? { ...entry, found: true } : entry.value));
}

function parseValue(text: string): unknown {
  let isExact = true as boolean;
  let value: unknown;
  try {
    value = JSON.parse(text, (_, part: unknown) => {
      if (Number.isInteger(part) && !Number.isSafeInteger(part)) isExact = false;
      return part;
    });
  } catch (error) {
    refuseArgument(
      `The value is not JSON: ${messageOf(error)}. Text needs quotes of its own, as in '"tea"'.`,
    );
  }
  if (!isExact) refuseArgument('The value has a number too large to be stored exactly. Put it in quotes.');
  return value;
}

export async function set(
  name: string,
  key: string,
  text: string,
  flags: ClientFlags & { ttl?: number },
): Promise<void> {
  const [value, { ttl, timeout }] = [parseValue(text), flags];
  await withClient(flags, (client) => new ReplicatedMap(client, name).set(key, value, { ttl, timeout }));
  if (flags.json) console.log(jsonLine({ key, value }));
}

export async function remove(name: string, key: string, flags: ClientFlags): Promise<void> {
  const found = await withMap(name, flags, (map) => map.delete(key, { timeout: flags.timeout }));
  if (!found) return notFound(name, key, flags);
  if (flags.json) console.log(jsonLine({ key, found }));
}

export const list = (name: string, prefix: string | undefined, flags: ClientFlags): Promise<void> =>
  withMap(name, flags, (map) => {
    const { json, timeout } = flags;
    async function* text(): AsyncIterable<string> {
      let page = await map.list({ prefix, timeout });
      if (json) yield `{"revision":${page.revision},"entries":[`;
      for (let separator = '\n'; ; separator = ',\n') {
        const { entries, more } = page;
        if (!json) yield entries.map(({ key, value }) => `${printable(key)}\t${jsonLine(value)}\n`).join('');
        else if (entries.length > 0) yield separator + entries.map(jsonLine).join(',\n');
        if (!more) break;
        page = await map.list({ prefix, after: entries.at(-1)?.key, timeout });
      }
      if (json) yield '\n]}\n';
    }
    return print(text());
  });

export function watch(
  name: string,
  prefix: string | undefined,
  flags: ClientFlags & { from?: string },
): Promise<void> {
  if (flags.from !== undefined && !/^\d+$/.test(flags.from))
    refuseArgument('--from takes a revision, such as "quorate list --json" prints.');
  const from = flags.from === undefined ? undefined : Number(flags.from);
  return withMap(name, flags, (map) => {
    async function* text(): AsyncIterable<string> {
      for await (const change of map.watch({ prefix, from })) {
        const { revision, key, value } = change;
        const what =
          value === undefined ? `delete\t${printable(key)}` : `set\t${printable(key)}\t${jsonLine(value)}`;
        yield `${flags.json ? jsonLine(change) : `${revision}\t${what}`}\n`;
      }
    }
    return print(text());
  });
}
