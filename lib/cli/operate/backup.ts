import { call } from '../../admin/client/call.js';
import { callSettingsOf, LAST_WORD_MS } from './flags.js';
import type { MemberFlags } from './members.js';
import type { Result } from './output.js';
import { Progress, sizeText } from './progress.js';
import { writeWhole } from './whole-file.js';

export interface BackupFlags extends MemberFlags {
  readonly local?: boolean;
  readonly overwrite?: boolean;
}

export async function backup(path: string, flags: BackupFlags): Promise<Result> {
  const { address, timeout, local = false, overwrite = false } = flags;
  const settings = await callSettingsOf(flags, LAST_WORD_MS);
  const progress = new Progress('Backing up');
  await writeWhole(path, overwrite, (file) => {
    progress.add(0);
    return call(settings, address, { command: 'backup', local, timeout }, async (bytes) => {
      await file.appendFile(bytes);
      progress.add(bytes.length);
    });
  }).finally(() => progress.end());
  return {
    json: { file: path, bytes: progress.bytes },
    lines: [`Wrote ${sizeText(progress.bytes)} to ${path}.`],
  };
}
