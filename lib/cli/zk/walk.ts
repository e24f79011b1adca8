import { hasCode } from '../../zookeeper/client/index.js';
import { childOf } from '../../zookeeper/protocol/paths.js';

/** Enough calls in flight to share a server's disk syncs, and few enough to hold a full node each. */
const CONCURRENCY = 64;

/** What remains of a node's visit: its children, and then `leave`, which runs even if they fail. */
export interface Subtree {
  readonly children: readonly string[];
  leave?(): Promise<unknown>;
}

/**
 * Visits a tree, many nodes at a time, each after its parent. It goes depth first, so it holds the child
 * lists along a bounded number of branches, never the tree. It throws the first error once all is quiet.
 */
export async function walk(
  root: string,
  enter: (path: string) => Promise<Subtree | undefined>,
): Promise<void> {
  const errors: unknown[] = [];
  const fail = (error: unknown): void => void errors.push(error);
  let spareStrands = CONCURRENCY - 1;

  async function visit(path: string): Promise<void> {
    const subtree = await enter(path).catch(fail);
    if (!subtree) return;
    const branches = new Set<Promise<void>>();
    for (const child of subtree.children) {
      if (errors.length > 0) break;
      if (spareStrands === 0) {
        await visit(childOf(path, child));
        continue;
      }
      spareStrands--;
      const branch = visit(childOf(path, child)).then(() => {
        spareStrands++;
        branches.delete(branch);
      });
      branches.add(branch);
    }
    await Promise.all(branches);
    await subtree.leave?.().catch(fail);
  }

  await visit(root);
  if (errors.length > 0) throw errors[0];
}

/** For `catch`: others may delete nodes while we walk. */
export function unlessGone(error: unknown): undefined {
  if (!hasCode(error, 'NO_NODE')) throw error;
}
