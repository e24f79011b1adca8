/** Small enough that a short file wastes little, and large enough that a long one has few. */
const PAGE_BYTES = 16 * 1024;

/** The contents of a file, in pages, so that growing it copies nothing. Bytes never written read as zero. */
export class MemoryFile {
  #pages: (Buffer | undefined)[] = [];
  #size = 0;

  get size(): number {
    return this.#size;
  }

  read(position: number, length: number): Buffer {
    const bytes = Buffer.alloc(Math.max(0, Math.min(length, this.#size - position)));
    for (let done = 0; done < bytes.length;) {
      const start = (position + done) % PAGE_BYTES;
      this.#pages[Math.floor((position + done) / PAGE_BYTES)]?.copy(bytes, done, start);
      done += PAGE_BYTES - start;
    }
    return bytes;
  }

  write(position: number, bytes: Buffer): void {
    for (let done = 0; done < bytes.length;) {
      const page = (this.#pages[Math.floor((position + done) / PAGE_BYTES)] ??= Buffer.alloc(PAGE_BYTES));
      done += bytes.copy(page, (position + done) % PAGE_BYTES, done);
      this.#size = Math.max(this.#size, position + done);
    }
  }

  truncate(size: number): void {
    this.#pages.length = Math.ceil(size / PAGE_BYTES);
    if (size % PAGE_BYTES > 0) this.#pages.at(-1)?.fill(0, size % PAGE_BYTES);
    this.#size = size;
  }

  clone(): MemoryFile {
    const copy = new MemoryFile();
    copy.#pages = this.#pages.map((page) => page && Buffer.from(page));
    copy.#size = this.#size;
    return copy;
  }
}
