import { Worker } from 'node:worker_threads';

/** A function of node:fs, by the name of its asynchronous form. */
export type FileCall =
  | { readonly name: 'writev'; readonly args: [fd: number, parts: readonly Buffer[], position: number] }
  | {
      readonly name: 'read';
      readonly args: [fd: number, into: Buffer, at: number, bytes: number, position: number];
    }
  | { readonly name: PlainCallName; readonly args: unknown[] };

export type PlainCallName =
  | 'chmod'
  | 'close'
  | 'fdatasync'
  | 'fstat'
  | 'fsync'
  | 'ftruncate'
  | 'mkdir'
  | 'open'
  | 'readdir'
  | 'realpath'
  | 'rename'
  | 'stat'
  | 'statfs'
  | 'unlink';

export interface PendingCall {
  readonly call: FileCall;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** A longer write becomes a short write. Pages of the shared buffer take memory only once they have been used. */
const WRITE_BYTES = 8 * 2 ** 20;
const READ_BYTES = 2 ** 20;

/**
 * The thread's code is a string, so that a bundler has no file to find and no function to rewrite. It makes synchronous
 * calls, because only those avoid libuv's pool.
 */
const SOURCE = `
const fs = require('node:fs');
const { parentPort, workerData } = require('node:worker_threads');
const shared = Buffer.from(workerData);
parentPort.on('message', ([name, ...args]) => {
  try {
    if (name === 'read' || name === 'write') args.splice(1, 0, shared, 0);
    parentPort.postMessage(fs[name + 'Sync'](...args));
  } catch (error) {
    parentPort.postMessage({ failure: { ...error, message: error.message } });
  }
});
parentPort.postMessage(0);
`;

interface ThreadEvents {
  /** The thread has started, or has finished a call. */
  idle(): void;
  ended(): void;
}

/** A thread that makes one file call at a time. It keeps the process alive only while it starts or has a call. */
export class FileThread {
  readonly #shared = Buffer.from(new SharedArrayBuffer(WRITE_BYTES));
  readonly #worker: Worker;
  #current: PendingCall | undefined;

  /** Throws where threads are forbidden. */
  constructor(events: ThreadEvents) {
    this.#worker = new Worker(SOURCE, {
      eval: true,
      workerData: this.#shared.buffer,
      // The application's loaders and agents, from its flags or NODE_OPTIONS, must not run here.
      execArgv: [],
      env: {},
      // Otherwise the thread would close the files that it opened when it ends, although other threads still use them.
      trackUnmanagedFds: false,
      // Otherwise Node would initialise `process.stdout` and `process.stderr`, and pipe the thread's output into them.
      stdout: true,
      stderr: true,
      resourceLimits: { maxYoungGenerationSizeMb: 1 },
    });
    let cause: unknown;
    this.#worker
      .on('message', (answer) => {
        this.#worker.unref();
        this.#settle(answer);
        events.idle();
      })
      .on('error', (error) => (cause = error))
      .on('exit', () => {
        this.#current?.reject(new Error('the thread that makes file calls has ended', { cause }));
        events.ended();
      });
  }

  run(pending: PendingCall): void {
    this.#current = pending;
    this.#worker.ref();
    this.#worker.postMessage(this.#requestFor(pending.call));
  }

  end(): void {
    void this.#worker.terminate();
  }

  #requestFor({ name, args }: FileCall): unknown[] {
    if (name === 'read') return [name, args[0], Math.min(args[3], READ_BYTES), args[4]];
    if (name !== 'writev') return [name, ...args];
    let bytes = 0;
    for (const part of args[1]) {
      const end = Math.min(bytes + part.length, WRITE_BYTES);
      // Into shared memory, `copy` moves one byte at a time unless both ends are aligned. `fill` is ten times as fast.
      if (end > bytes) this.#shared.fill(part, bytes, end);
      bytes = end;
    }
    return ['write', args[0], bytes, args[2]];
  }

  #settle(answer: unknown): void {
    const pending = this.#current;
    this.#current = undefined;
    if (!pending) return;
    const failure = (answer as { failure?: { message: string } } | undefined)?.failure;
    if (failure) return pending.reject(Object.assign(new Error(failure.message), failure));
    const { name, args } = pending.call;
    if (name === 'read') this.#shared.copy(args[1], args[2], 0, answer as number);
    pending.resolve(answer);
  }
}
