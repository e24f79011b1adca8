import type { ValueOf } from '../../core/schema.js';
import type { acknowledgementsSchema, SenderInfo } from '../io/messages.js';
import type { Voter } from '../voters/configuration.js';

export type AcknowledgementList = ValueOf<typeof acknowledgementsSchema>;

/**
 * The highest committed index that each voter's disk has acknowledged. Committed entries are never truncated, so a
 * voter with a shorter log has lost data. The leader sends these indexes to all members, so that they outlive it.
 */
export class Acknowledgements {
  readonly #byDisk = new Map<string, number>();
  /** Rises with every change. */
  version = 0;

  get list(): AcknowledgementList {
    return Array.from(this.#byDisk, ([disk, index]) => ({ disk, index }));
  }

  /** The index that the sender has acknowledged, if its log no longer reaches it. */
  lostBy({ disk, last }: SenderInfo): number | undefined {
    const index = this.#byDisk.get(disk) ?? 0;
    return last.index < index ? index : undefined;
  }

  add(list: AcknowledgementList): void {
    for (const { disk, index } of list) {
      if (index <= (this.#byDisk.get(disk) ?? 0)) continue;
      this.#byDisk.set(disk, index);
      this.version++;
    }
  }

  keepOnly(voters: readonly Voter[]): void {
    for (const disk of this.#byDisk.keys())
      if (!voters.some((voter) => voter.disk === disk)) this.#byDisk.delete(disk);
  }
}
