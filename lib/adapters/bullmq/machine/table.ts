import { bytesOf } from './job.js';
import { SortedList, type Ranked } from './sorted-list.js';

export interface Row extends Ranked {
  readonly id: string;
}

/** Its places in the map and the list. */
const ROW_BYTES = 96;

export const bytesOfRow = (row: object): number => ROW_BYTES + bytesOf(row);

/** Records by id and in order of score. A record is replaced, never changed, so a snapshot can keep it. */
export class Table<R extends Row> {
  readonly sorted = new SortedList<R>();
  readonly #byId = new Map<string, R>();

  constructor(private readonly size: { bytes: number }) {}

  get(id: string): R | undefined {
    return this.#byId.get(id);
  }

  set(row: R): void {
    this.delete(row.id);
    this.#byId.set(row.id, row);
    this.sorted.add(row);
    this.size.bytes += bytesOfRow(row);
  }

  delete(id: string): boolean {
    const row = this.#byId.get(id);
    if (!row) return false;
    this.#byId.delete(id);
    this.sorted.delete(row);
    this.size.bytes -= bytesOfRow(row);
    return true;
  }
}
