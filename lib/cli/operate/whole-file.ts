import { randomUUID } from 'node:crypto';
import { lstatSync, readlinkSync, realpathSync, rmSync, statSync } from 'node:fs';
import { link, open, rm, type FileHandle } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { QuorateError } from '../../core/errors.js';
import { fileFailure } from '../../core/system-errors.js';
import { realDisk } from '../../runtime/disk.js';
import { Directory } from '../../storage/directory.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

function refuseExisting(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })) return;
  throw new QuorateError('BAD_ARGUMENT', `${path} exists. Choose another name, or pass --overwrite.`);
}

/** A rename replaces whatever has the name, so it must be aimed past links, and at nothing but a file. */
function targetOf(path: string, overwrite: boolean): string {
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false)
    throw new QuorateError(
      'BAD_ARGUMENT',
      `${path} is not a regular file. Give the name of one, or a new name.`,
    );
  if (!overwrite) refuseExisting(path);
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  // Step by step, since the last link may name a file that is yet to be made.
  return targetOf(resolve(realpathSync.native(dirname(path)), readlinkSync(path)), overwrite);
}

async function publish(draft: string, path: string, overwrite: boolean): Promise<void> {
  const directory = new Directory(realDisk, dirname(path));
  const rename = (): Promise<void> => directory.rename(basename(draft), basename(path));
  if (overwrite) return rename();
  // A link, unlike a rename, fails if the name has been taken meanwhile. But not every file system has links.
  return link(draft, path).then(
    () => directory.syncName(basename(path)),
    () => {
      refuseExisting(path);
      return rename();
    },
  );
}

/** The file, which only its owner can read, appears once all of it is on disk. */
export async function writeWhole(
  path: string,
  overwrite: boolean,
  fill: (file: FileHandle) => Promise<unknown>,
): Promise<void> {
  try {
    await writeThroughDraft(targetOf(path, overwrite), overwrite, fill);
  } catch (cause) {
    throw fileFailure(`Cannot write ${path}`, cause);
  }
}

async function writeThroughDraft(
  path: string,
  overwrite: boolean,
  fill: (file: FileHandle) => Promise<unknown>,
): Promise<void> {
  const draft = `${path}.${randomUUID().slice(0, 8)}.partial`;
  const abandon = (signal: NodeJS.Signals): void => {
    rmSync(draft, { force: true });
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, abandon);
  try {
    const file = await open(draft, 'wx', 0o600);
    await fill(file)
      .then(() => file.sync())
      .finally(() => file.close());
    await publish(draft, path, overwrite);
  } finally {
    for (const signal of SIGNALS) process.off(signal, abandon);
    // Whatever kept the draft from being made is the error to report.
    await rm(draft).catch(() => undefined);
  }
}
