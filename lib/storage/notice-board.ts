import { join } from 'node:path';
import type { Disk } from '../core/disk.js';

/**
 * A shared folder of empty files, whose names say all there is to say. So nothing can be read half
 * written. Operations run one after another, in the order of the calls.
 */
export class NoticeBoard {
  #own: string | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly disk: Disk,
    readonly folder: string,
  ) {}

  /** Puts our notice up, and only then takes our previous one down. */
  post(name: string): Promise<void> {
    return this.#inTurn(async () => {
      await this.disk.makeDirectory(this.folder);
      await (await this.disk.open(join(this.folder, name), 'create')).close();
      await this.#remove(this.#own);
      this.#own = name;
    });
  }

  withdraw(): Promise<void> {
    return this.#inTurn(() => this.#remove(this.#own));
  }

  remove(name: string): Promise<void> {
    return this.#inTurn(() => this.#remove(name));
  }

  list(): Promise<string[]> {
    return this.#inTurn(() => this.disk.list(this.folder));
  }

  async #remove(name: string | undefined): Promise<void> {
    try {
      if (name !== undefined) await this.disk.remove(join(this.folder, name));
    } catch (error) {
      // Any member may clear a notice away.
      if ((error as { code?: string }).code !== 'ENOENT') throw error;
    }
  }

  #inTurn<T>(operation: () => Promise<T>): Promise<T> {
    const result = this.#last.then(operation);
    this.#last = result.catch(() => undefined);
    return result;
  }
}
