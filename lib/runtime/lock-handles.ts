import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import { QuorateError } from '../core/errors.js';
import { codeOf } from '../core/system-errors.js';
import { refillReserve, withSpareDescriptor } from './descriptors.js';

/*
 * The descriptors that locks are made of. They are opened on the calling thread, so that Node closes them when a worker
 * thread ends. No child process inherits them, and they keep no process alive.
 */

export interface Held {
  /** A second call does nothing. */
  release(): void;
}

export interface HeldFile extends Held {
  readonly fd: number;
}

export const OWNER_ONLY = 0o600;

export const cannotLock = (lockFile: string, reason: string, cause?: unknown): QuorateError =>
  new QuorateError('DISK_FAILED', `${dirname(lockFile)} cannot be locked. ${reason}`, { cause });

function releasedBy(close: () => void): Held {
  let isHeld = true;
  return {
    release() {
      if (!isHeld) return;
      isHeld = false;
      close();
      refillReserve();
    },
  };
}

export function holdFile(path: string, flags: number): HeldFile {
  const fd = withSpareDescriptor(() => openSync(path, flags, OWNER_ONLY));
  return { fd, ...releasedBy(() => closeSync(fd)) };
}

export const openLockFile = (path: string, flags = 0): HeldFile =>
  holdFile(path, constants.O_RDWR | constants.O_CREAT | flags);

/** Listens on a Unix socket. Undefined if its name is taken. Releasing it removes its file, and then closes it. */
export async function holdSocket(path: string): Promise<Held | undefined> {
  // A failed accept leaves the socket listening.
  const server = createServer((socket) => socket.destroy()).on('error', () => undefined);
  // Without `exclusive`, the primary of node:cluster would hold the socket for all its workers.
  const listen = (): unknown => server.listen({ path, exclusive: true }).unref();
  // libuv opens a spare descriptor of its own along with a thread's first socket.
  withSpareDescriptor(listen, 2);
  try {
    await once(server, 'listening');
  } catch (error) {
    if (codeOf(error) === 'EADDRINUSE') return undefined;
    // The message holds the address, and an abstract one begins with a null byte.
    throw Object.assign(error as Error, { message: (error as Error).message.replace(/ \0.*/, '') });
  }
  return releasedBy(() => server.close());
}
