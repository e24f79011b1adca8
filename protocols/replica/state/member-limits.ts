import type { Memory } from '../../../lib/core/env.js';
import type { ValueOf } from '../../../lib/core/schema.js';

const MiB = 2 ** 20;

/** The rest of the heap is for the application, for garbage, and for a snapshot's text. */
const HEAP = { reserved: 16 * MiB, share: 0.4 };
/**
 * In addition to the state, a process holds a log of up to twice the state's size, and what a snapshot has yet to read.
 * With storage in memory, the process also holds the log's files, and two snapshots while one replaces the other.
 */
const TOTAL = { reserved: 128 * MiB, copiesWithDisk: 5, copiesInMemory: 9 };
const LEAST_BYTES = 2 * MiB;

/**
 * A member can hold a state of `bytes`. Members at one site that declare the same `hostBytes` also divide that amount
 * among them.
 */
export const capacitySchema = { bytes: 'double', hostBytes: 'double' } as const;
export type Capacity = ValueOf<typeof capacitySchema>;

export const fixedCapacity = (bytes: number): Capacity => ({ bytes, hostBytes: Infinity });

/** How large a state this process can safely hold. */
export function defaultCapacity(memory: Memory | undefined, hasDisk: boolean): Capacity {
  if (!memory) return fixedCapacity(Infinity);
  const byHeap = (memory.heapLimit() - HEAP.reserved) * HEAP.share;
  const hostBytes =
    (memory.totalLimit() - TOTAL.reserved) / (hasDisk ? TOTAL.copiesWithDisk : TOTAL.copiesInMemory);
  return { bytes: Math.floor(Math.max(LEAST_BYTES, Math.min(byHeap, hostBytes))), hostBytes };
}

/**
 * How large a state each member can hold, as the member last declared in the log. The smallest capacity is the
 * cluster's limit.
 */
export class MemberLimits {
  readonly #byMember = new Map<string, { readonly capacity: Capacity; readonly site: string }>();
  least = { member: '', bytes: Infinity };

  *[Symbol.iterator](): Iterator<{ member: string; capacity: Capacity; site: string }> {
    for (const [member, declared] of this.#byMember) yield { member, ...declared };
  }

  set(member: string, capacity: Capacity | undefined, site: string): void {
    if (capacity) this.#byMember.set(member, { capacity, site });
    else this.#byMember.delete(member);
    this.#findLeast();
  }

  bytesOf(member: string): number | undefined {
    return this.#byMember.get(member)?.capacity.bytes;
  }

  change(member: string, bytes: number): void {
    const declared = this.#byMember.get(member);
    if (declared) this.set(member, { ...declared.capacity, bytes }, declared.site);
  }

  keepOnly(members: ReadonlySet<string>): void {
    for (const member of this.#byMember.keys()) if (!members.has(member)) this.#byMember.delete(member);
    this.#findLeast();
  }

  #findLeast(): void {
    const counts = new Map<string, number>();
    this.least = { member: '', bytes: Infinity };
    for (const { member, capacity, site } of this) {
      const host = `${site} ${capacity.hostBytes}`;
      const count = (counts.get(host) ?? 0) + 1;
      counts.set(host, count);
      const bytes = Math.min(capacity.bytes, Math.max(LEAST_BYTES, Math.floor(capacity.hostBytes / count)));
      if (bytes < this.least.bytes) this.least = { member, bytes };
    }
  }
}
