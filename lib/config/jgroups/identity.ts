import { join } from 'node:path';
import { option } from '../../core/options.js';
import { asPathSegment } from '../../util/path-segment.js';
import { errorAt } from '../model/description.js';
import { quote } from '../model/wording.js';
import type { Draft, DraftLayer } from './draft.js';

/** Many files write `${raft_id:undefined}`, and leave the real id to the program. */
const NO_RAFT_ID = 'undefined';

/** Returns the member's name, which jgroups-raft keeps in the stack, and gives it a directory of its own. */
export function resolveIdentity(draft: Draft, passedName: string | undefined): string | undefined {
  const raft = draft.layer('RAFT');
  if (!raft) return passedName;
  const name = raftId(raft, draft, passedName) ?? passedName;
  placeLog(raft, draft, name);
  return name;
}

function raftId(raft: DraftLayer, draft: Draft, passedName: string | undefined): string | undefined {
  const id = raft.input('raft_id', option.text());
  if (id === undefined || id === NO_RAFT_ID) return undefined;
  const at = raft.inputs.get('raft_id') ?? raft;
  if (passedName !== undefined && passedName !== id) {
    const cause = `raft_id is ${quote(id)}, but the member is named ${quote(passedName)}, and RAFT knows it by its name.`;
    throw errorAt(at.place, 'BAD_OPTION', `${cause} Make them the same, or give only one.`);
  }
  draft.note(at, `RAFT raft_id becomes the member's name, ${quote(id)}`);
  return id;
}

/** JGroups' members may share a log_dir, as each names its files after itself. A data_dir has one owner. */
function placeLog(raft: DraftLayer, draft: Draft, name: string | undefined): void {
  const logDir = raft.input('log_dir', option.text());
  if (logDir === undefined) return;
  if (raft.isSet('data_dir')) return draft.note(raft, 'RAFT log_dir is left out: data_dir is set');
  raft.set('data_dir', join(logDir, asPathSegment(name ?? '')));
  const unnamed = name === undefined ? ', which is not known yet' : '';
  draft.note(raft, `RAFT log_dir becomes data_dir, with a folder of the member's name${unnamed}`);
}
