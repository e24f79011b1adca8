import { fork, type ChildProcess, type ForkOptions } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { messageOf } from '../../core/errors.js';

type Methods = Record<string, (...args: never[]) => unknown>;

interface Request {
  readonly id: number;
  readonly method: string;
  readonly args: never[];
}

interface Reply {
  readonly id: number;
  readonly value?: unknown;
  readonly error?: string;
}

/** For a child process: answers its parent's calls, and ends when the parent does. */
export function serve(methods: Methods): void {
  process.on('disconnect', () => process.exit());
  // With no callback, a reply that crosses the parent's goodbye would be an uncaught error.
  const reply = (message: Reply): unknown => process.send?.(message, () => undefined);
  process.on('message', ({ id, method, args }: Request) => {
    new Promise((resolve) => resolve(methods[method]?.(...args))).then(
      (value) => reply({ id, value }),
      (error: unknown) => reply({ id, error: messageOf(error) }),
    );
  });
}

/** A child process that runs a script which calls `serve`. */
export class Remote<M extends Methods> {
  readonly #child: ChildProcess;
  readonly exited: Promise<unknown>;
  readonly #calls = new Map<number, (reply: Reply) => void>();
  #lastId = 0;

  constructor(script: URL, options: ForkOptions = {}) {
    this.#child = fork(script, { execArgv: [], ...options });
    this.#child.on('message', (reply: Reply) => this.#calls.get(reply.id)?.(reply));
    this.exited = once(this.#child, 'exit').then(() => {
      for (const [id, end] of this.#calls) end({ id, error: `Process ${this.pid} has ended.` });
    });
  }

  get pid(): number {
    return this.#child.pid as number;
  }

  call<Name extends keyof M & string>(
    method: Name,
    ...args: Parameters<M[Name]>
  ): Promise<Awaited<ReturnType<M[Name]>>> {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      const end = ({ value, error }: Reply): void => {
        this.#calls.delete(id);
        if (error === undefined) resolve(value as Awaited<ReturnType<M[Name]>>);
        else reject(new Error(error));
      };
      this.#calls.set(id, end);
      this.#child.send({ id, method, args }, (error) => error && end({ id, error: error.message }));
    });
  }

  /** Lets the process exit by itself. */
  async stop(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.exited;
  }

  async kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.exited;
  }
}

/** Loopback ports that were free a moment ago. */
export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}
