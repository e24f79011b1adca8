import type { Memory } from '../../lib/core/env.js';

const MiB = 2 ** 20;

/** The rest of the heap is for the application, for garbage, and for a snapshot's text. */
const HEAP = { reserved: 16 * MiB, share: 0.4 };
/**
 * Beside the state, a process holds a log of up to twice its size, and what a snapshot has yet to read. With storage
 * in memory it also holds that log's files, and two snapshots while one replaces the other.
 */
const TOTAL = { reserved: 128 * MiB, copiesWithDisk: 5, copiesInMemory: 9 };
const LEAST_BYTES = 2 * MiB;

/** How large a state this process can safely hold. */
export function defaultLimit(memory: Memory | undefined, hasDisk: boolean): number {
  if (!memory) return Infinity;
  const byHeap = (memory.heapLimit() - HEAP.reserved) * HEAP.share;
  const byTotal =
    (memory.totalLimit() - TOTAL.reserved) / (hasDisk ? TOTAL.copiesWithDisk : TOTAL.copiesInMemory);
  return Math.floor(Math.max(LEAST_BYTES, Math.min(byHeap, byTotal)));
}

/** How large a state each member can hold, as it last said in the log. The least is the cluster's limit. */
export class MemberLimits {
  readonly #byMember = new Map<string, number>();
  least = { member: '', bytes: Infinity };

  [Symbol.iterator](): Iterator<[string, number]> {
    return this.#byMember.entries();
  }

  set(member: string, bytes: number): void {
    if (bytes === Infinity) this.#byMember.delete(member);
    else this.#byMember.set(member, bytes);
    this.#findLeast();
  }

  keepOnly(members: ReadonlySet<string>): void {
    for (const member of this.#byMember.keys()) if (!members.has(member)) this.#byMember.delete(member);
    this.#findLeast();
  }

  #findLeast(): void {
    this.least = { member: '', bytes: Infinity };
    for (const [member, bytes] of this.#byMember)
      if (bytes < this.least.bytes) this.least = { member, bytes };
  }
}
