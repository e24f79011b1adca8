import { invariant } from '../../core/errors.js';
import type { Result } from '../../core/machine.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import type { CommandOptions, ReadOptions } from '../../machines/call-options.js';
import { TextBytes } from '../../machines/text-bytes.js';
import { mapQuery, type ChangesQuery, type ListQuery } from './codecs.js';
import { encodeOperation } from './command.js';
import { pageCodec, type Page } from './pages.js';

function decodePage(result: Result): Page {
  const page = pageCodec.decode(result as Buffer);
  invariant(page, 'A page of a map cannot be read.');
  return page;
}

/** It takes a command, whose result a client also gets after a change of member. A read might be overtaken then. */
export const presentRevision = (
  block: Pick<BinaryHandle, 'submit'>,
  map: string,
  options: CommandOptions,
): Promise<number> =>
  block.submit(encodeOperation(new TextBytes(map), { type: 'revision' }), options) as Promise<number>;

/** Unless the read is local, the page has a revision to watch from, even if all entries are of format 1. */
export async function readPage(
  block: Pick<BinaryHandle, 'call' | 'submit'>,
  query: ListQuery | ChangesQuery,
  options: ReadOptions,
): Promise<Page> {
  const read = (): Promise<Page> => block.call('query', () => mapQuery.encode(query), decodePage, options);
  const page = await read();
  if (!page.awaitsRevisions || options.local) return page;
  const { signal, timeout } = options;
  await presentRevision(block, query.map, { signal, timeout });
  return read();
}
