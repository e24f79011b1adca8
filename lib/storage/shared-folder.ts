import { join } from 'node:path';
import type { Disk } from '../core/disk.js';
import { SerialQueue } from '../util/serial-queue.js';

/**
 * The folder of FILE_PING. Its files are empty and their names hold the data, so nothing can be read half written.
 * Operations run one after another, in the order of the calls.
 */
export class SharedFolder {
  #own: string | undefined;
  readonly #steps = new SerialQueue();

  constructor(
    private readonly disk: Disk,
    readonly path: string,
  ) {}

  /** Creates this member's new file, and only then removes its previous one. */
  publish(name: string): Promise<void> {
    return this.#steps.run(async () => {
      await this.disk.makeDirectory(this.path);
      await (await this.disk.open(join(this.path, name), 'create')).close();
      await this.#remove(this.#own);
      this.#own = name;
    });
  }

  withdraw(): Promise<void> {
    return this.#steps.run(() => this.#remove(this.#own));
  }

  remove(name: string): Promise<void> {
    return this.#steps.run(() => this.#remove(name));
  }

  list(): Promise<string[]> {
    return this.#steps.run(() => this.disk.list(this.path));
  }

  async #remove(name: string | undefined): Promise<void> {
    try {
      if (name !== undefined) await this.disk.remove(join(this.path, name));
    } catch (error) {
      // Any member may remove a stale file.
      if ((error as { code?: string }).code !== 'ENOENT') throw error;
    }
  }
}
