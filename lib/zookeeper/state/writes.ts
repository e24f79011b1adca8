import type { MachineContext } from '../../core/machine.js';
import { ANY_VERSION, CreateMode, Op, Permission, Status } from '../protocol/codes.js';
import type { JuteWriter } from '../protocol/jute.js';
import { parentOf, pathProblem } from '../protocol/paths.js';
import { writeMultiEnd, writeMultiHeader, writeStat } from '../protocol/records.js';
import { heldBytesOf, permits } from './acl.js';
import { LOCAL, WriteFlag, type WriteHeader } from './commands.js';
import {
  isEphemeral,
  type Check,
  type Create,
  type Delete,
  type SetAcl,
  type SetData,
  type Step,
} from './operations.js';
import { RESERVED_PATHS, type Tree } from './tree.js';
import { Lifetime, Znode } from './znode.js';

/* Each write makes its checks in ZooKeeper's order, since clients tell cases apart by the first error. */

/** Just below what a JavaScript Map can hold. */
export const MAX_NODES = 16_000_000;
export const MAX_TTL_MS = 2 ** 40 - 1;

const SEQUENTIAL_MODES: readonly number[] = [
  CreateMode.sequential,
  CreateMode.ephemeralSequential,
  CreateMode.ttlSequential,
];

export type SizeLimit = Pick<MachineContext, 'hasRoomFor'>;

/** For the steps of a multi, which is judged as a whole. */
const UNLIMITED: SizeLimit = { hasRoomFor: () => true };

const fits = (growth: number, sizeLimit: SizeLimit): boolean => growth <= 0 || sizeLimit.hasRoomFor(growth);

const isStale = (expected: number, actual: number): boolean =>
  expected !== ANY_VERSION && expected !== actual;

/** It wraps around, and passes over the value that stands for any version. */
const nextVersion = (version: number): number => (version + 1 === ANY_VERSION ? 0 : (version + 1) | 0);

const sequenceSuffix = (number: number): string =>
  number < 0 ? `-${String(-number).padStart(9, '0')}` : String(number).padStart(10, '0');

const hasNoParent = (path: string): boolean => !path.includes('/') || path.includes('\0');

/** The node, or why this caller cannot have it. */
function find(tree: Tree, path: string, permission: number, header: WriteHeader): Znode | Status {
  const node = tree.nodes.get(path);
  if (!node) return pathProblem(path) ? Status.badArguments : Status.noNode;
  return permits(node.acl, permission, header) ? node : Status.noAuth;
}

function checkMode({ mode, ttlMs }: Create, header: WriteHeader): Status {
  if (mode < CreateMode.persistent || mode > CreateMode.ttlSequential) return Status.badArguments;
  const hasTtl = mode >= CreateMode.ttl;
  if (hasTtl && !header.has(WriteFlag.extendedTypes)) return Status.unimplemented;
  if (hasTtl ? ttlMs <= 0 || ttlMs > MAX_TTL_MS : ttlMs >= 0) return Status.badArguments;
  return isEphemeral(mode) && header.attachment === LOCAL ? Status.ephemeralOnLocalSession : Status.ok;
}

function create(
  tree: Tree,
  request: Create,
  header: WriteHeader,
  reply: JuteWriter,
  sizeLimit: SizeLimit,
): Status {
  const { mode } = request;
  const refusal = checkMode(request, header);
  if (refusal !== Status.ok) return refusal;
  if (hasNoParent(request.path)) return Status.badArguments;
  const acl = tree.acls.resolve(request.acl, header);
  if (!acl) return Status.invalidAcl;
  const parent = tree.nodes.get(parentOf(request.path));
  if (!parent) return Status.noNode;
  if (!permits(parent.acl, Permission.create, header)) return Status.noAuth;
  const path = SEQUENTIAL_MODES.includes(mode)
    ? request.path + sequenceSuffix(parent.createdChildren)
    : request.path;
  if (pathProblem(path)) return Status.badArguments;
  if (tree.nodes.has(path)) return Status.nodeExists;
  if (parent.ephemeralOwner !== 0n) return Status.noChildrenForEphemerals;
  if (tree.nodes.size >= MAX_NODES) return Status.quotaExceeded;

  // Where the opcode and the mode disagree about a container, ZooKeeper goes by the opcode.
  const isContainer = request.type === Op.createContainer;
  const owner = isEphemeral(mode) && !isContainer ? header.sessionId : 0n;
  const lifetime = isContainer ? Lifetime.container : Math.max(request.ttlMs, Lifetime.plain);
  const node = new Znode(path, request.data, acl, tree.zxid, tree.time, owner, lifetime);
  if (!fits(node.heldBytes, sizeLimit)) return Status.quotaExceeded;
  tree.create(parent, node);
  reply.string(path);
  if (request.type !== Op.create) writeStat(reply, node);
  return Status.ok;
}

function remove(tree: Tree, { path, version }: Delete, header: WriteHeader): Status {
  if (hasNoParent(path) || RESERVED_PATHS.includes(path)) return Status.badArguments;
  const parent = tree.nodes.get(parentOf(path));
  if (!parent) return Status.noNode;
  if (!permits(parent.acl, Permission.delete, header)) return Status.noAuth;
  const node = tree.nodes.get(path);
  if (!node) return Status.noNode;
  if (isStale(version, node.version)) return Status.badVersion;
  if (node.numChildren > 0) return Status.notEmpty;
  tree.delete(node, parent);
  return Status.ok;
}

function setData(
  tree: Tree,
  { path, data, version }: SetData,
  header: WriteHeader,
  reply: JuteWriter,
  sizeLimit: SizeLimit,
): Status {
  const node = find(tree, path, Permission.write, header);
  if (typeof node === 'number') return node;
  if (isStale(version, node.version)) return Status.badVersion;
  if (!fits((data?.length ?? 0) - node.dataLength, sizeLimit)) return Status.quotaExceeded;
  tree.setData(node, data, nextVersion(node.version));
  writeStat(reply, node);
  return Status.ok;
}

function check(tree: Tree, { path, version }: Check, header: WriteHeader): Status {
  const node = find(tree, path, Permission.read, header);
  if (typeof node === 'number') return node;
  return isStale(version, node.version) ? Status.badVersion : Status.ok;
}

export function setAcl(
  tree: Tree,
  request: SetAcl,
  header: WriteHeader,
  reply: JuteWriter,
  sizeLimit: SizeLimit,
): Status {
  if (pathProblem(request.path)) return Status.badArguments;
  const acl = tree.acls.resolve(request.acl, header);
  if (!acl) return Status.invalidAcl;
  const node = find(tree, request.path, Permission.admin, header);
  if (typeof node === 'number') return node;
  if (isStale(request.version, node.aversion)) return Status.badVersion;
  if (!fits(heldBytesOf(acl) - heldBytesOf(node.acl), sizeLimit)) return Status.quotaExceeded;
  tree.setAcl(node, acl, nextVersion(node.aversion));
  writeStat(reply, node);
  return Status.ok;
}

/** Only a success changes the tree or writes to `reply`. */
export function applyStep(
  tree: Tree,
  step: Step,
  header: WriteHeader,
  reply: JuteWriter,
  sizeLimit: SizeLimit,
): Status {
  switch (step.type) {
    case Op.setData:
      return setData(tree, step, header, reply, sizeLimit);
    case Op.delete:
      return remove(tree, step, header);
    case Op.check:
      return check(tree, step, header);
    default:
      return create(tree, step, header, reply, sizeLimit);
  }
}

function writeFailure(reply: JuteWriter, count: number, failedAt: number, failure: Status): void {
  for (let index = 0; index < count; index++) {
    const status = index < failedAt ? Status.ok : index === failedAt ? failure : Status.runtimeInconsistency;
    writeMultiHeader(reply, Op.error, status).int(status);
  }
}

/** A multi that fails is still answered as a success, with the errors in its body. */
export function applyMulti(
  tree: Tree,
  steps: readonly Step[],
  header: WriteHeader,
  reply: JuteWriter,
  sizeLimit: SizeLimit,
): Status {
  const start = reply.length;
  const fail = (index: number, status: Status): false => {
    writeFailure(reply.truncate(start), steps.length, index, status);
    return false;
  };
  tree.atomically(() => {
    // A later step may free what an earlier one took. If none does, the first that grew the tree is blamed.
    let firstToGrow: number | undefined;
    for (const [index, step] of steps.entries()) {
      const hasStat = step.type === Op.createContainer || step.type === Op.createTtl;
      writeMultiHeader(reply, hasStat ? Op.create2 : step.type, Status.ok);
      const status = applyStep(tree, step, header, reply, UNLIMITED);
      if (status !== Status.ok) return fail(index, status);
      if (tree.growth > 0) firstToGrow ??= index;
    }
    return fits(tree.growth, sizeLimit) || fail(firstToGrow ?? 0, Status.quotaExceeded);
  });
  writeMultiEnd(reply);
  return Status.ok;
}
