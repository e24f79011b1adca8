import * as z from 'zod';
import type { Disk } from '../../core/disk.js';
import { randomId, type Random } from '../../core/env.js';
import { QuorateError } from '../../core/errors.js';
import { RecordFile, HARD_STATE_FILE } from '../record-file.js';
import { LOCK_FILE, tempNameOf, type Directory } from '../directory.js';
import { dataDamaged } from '../errors.js';
import { createManifest, MANIFEST_FILE } from '../log/manifest.js';
import type { StorageOptions } from '../types.js';

export const IDENTITY_FILE = 'quorate.identity';
export const FORMAT = 2;

type Owner = StorageOptions['owner'];

/** The only field that the identity file has in every release, past and future. */
const anyFormat = z.looseObject({ format: z.int().positive() });

const thisFormat = z.object({
  format: z.int().positive(),
  diskId: z.string(),
  owner: z.object({ protocol: z.string(), cluster: z.string(), member: z.string() }),
});

export type Identity = z.infer<typeof thisFormat>;

const describe = ({ protocol, cluster, member }: Owner): string =>
  `member ${JSON.stringify(member)} of cluster ${JSON.stringify(cluster)} (${protocol})`;

/** What file systems and volume mounts leave in a directory that is otherwise empty. */
const isHarmless = (name: string): boolean =>
  name.startsWith('.') || name === 'lost+found' || name === LOCK_FILE;

const isMadeAtCreation = (name: string): boolean =>
  [tempNameOf(IDENTITY_FILE), HARD_STATE_FILE, MANIFEST_FILE].includes(name);

/** Reads the directory's identity, and throws if it is not the owner's. Undefined if it is new. Changes nothing. */
export async function identify(directory: Directory, owner: Owner): Promise<Identity | undefined> {
  const names = (await directory.list()).filter((name) => !isHarmless(name));
  if (names.includes(IDENTITY_FILE)) return identityFor(directory, owner);
  const creationWasCutShort = names.includes(tempNameOf(IDENTITY_FILE)) && names.every(isMadeAtCreation);
  if (names.length === 0 || creationWasCutShort) return undefined;
  if (names.includes(HARD_STATE_FILE) && names.includes(MANIFEST_FILE)) {
    throw dataDamaged(directory.pathOf(IDENTITY_FILE), 'is missing');
  }
  throw new QuorateError(
    'DATA_DIR_MISMATCH',
    `${directory.path} is not a Quorate data directory, and holds other files, such as ` +
      `${names.sort().slice(0, 3).join(', ')}. Set data_dir to a new or empty directory.`,
  );
}

function jsonIn(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

export function readIdentity(directory: Directory): Promise<Identity> {
  return directory.readChecked(IDENTITY_FILE, (body) => {
    const stored = anyFormat.safeParse(jsonIn(body)).data;
    if (stored && stored.format > FORMAT) {
      throw new QuorateError(
        'FORMAT_TOO_NEW',
        `${directory.path} is in format ${stored.format}, and this release reads up to format ${FORMAT}. ` +
          `Run the newer release of Quorate that wrote it.`,
      );
    }
    return thisFormat.safeParse(stored).data;
  });
}

async function identityFor(directory: Directory, owner: Owner): Promise<Identity> {
  const identity = await readIdentity(directory);
  if (identity.owner.protocol !== owner.protocol) {
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      `${directory.path} was written by ${identity.owner.protocol}, and this stack has ${owner.protocol}. ` +
        `To change over, take a backup under ${identity.owner.protocol}, and restore it into an empty data_dir.`,
    );
  }
  if (describe(identity.owner) !== describe(owner)) {
    throw new QuorateError(
      'DATA_DIR_MISMATCH',
      `${directory.path} belongs to ${describe(identity.owner)}, not to ${describe(owner)}. ` +
        `Start the member under the name that it had, or give it a data_dir of its own.`,
    );
  }
  return identity;
}

const textOf = ({ diskId, owner }: Omit<Identity, 'format'>): Buffer =>
  Buffer.from(`${JSON.stringify({ format: FORMAT, diskId, owner })}\n`);

/** The release that wrote format 1 takes another kind of lock, and would go on writing beside us. */
export function refuseOldHolder(disk: Disk, directory: Directory, { format }: Identity): void {
  if (format > 1 || !disk.hasOldLock?.(directory.pathOf(LOCK_FILE))) return;
  throw new QuorateError(
    'DATA_DIR_LOCKED',
    `${directory.path} is in use by a member of Quorate 0.1.0. Stop that one, and wait until it has exited.`,
  );
}

/** Call it before anything is written, so that an older release refuses the directory rather than misread it. */
export async function raiseFormat(directory: Directory, identity: Identity): Promise<void> {
  if (identity.format < FORMAT) await directory.replaceChecked(IDENTITY_FILE, textOf(identity));
}

/** Undoes `createIdentity`, in the reverse order, so that a crash leaves a creation that was cut short. */
export async function removeIdentity(directory: Directory): Promise<void> {
  await directory.rename(IDENTITY_FILE, tempNameOf(IDENTITY_FILE));
  await directory.remove(MANIFEST_FILE);
  await directory.remove(HARD_STATE_FILE);
  await directory.sync();
  await directory.remove(tempNameOf(IDENTITY_FILE));
  await directory.sync();
}

/**
 * Sets up the directory and returns its disk id. The temporary identity file comes first and is renamed last,
 * which tells a creation that was cut short from a directory that has lost its identity.
 */
export async function createIdentity(directory: Directory, owner: Owner, random: Random): Promise<string> {
  const diskId = randomId(random);
  await directory.writeChecked(tempNameOf(IDENTITY_FILE), textOf({ diskId, owner }));
  await directory.sync();
  await RecordFile.createHardState(directory);
  await createManifest(directory);
  await directory.sync();
  await directory.rename(tempNameOf(IDENTITY_FILE), IDENTITY_FILE);
  return diskId;
}
