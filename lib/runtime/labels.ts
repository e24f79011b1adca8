import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { isOutOfDescriptors } from '../core/disk.js';
import type { Network } from '../core/env.js';
import { nextTick, setTimeout } from '../util/real-time.js';
import { IS_BUN } from './bun.js';
import { makeRoomForSocket, refillReserve, withSpareDescriptor } from './descriptors.js';

/*
 * A label is a local socket that listens under a name and carries no data. The system completes a connection to it
 * even while its process is frozen, and refuses one as soon as the process has died.
 */

/** Abstract names are padded to this full length, because releases of Node pad shorter names differently. */
const SOCKET_PATH_BYTES = 108;
const RETRY_MS = 100;
const IS_FILE = process.platform !== 'linux' && process.platform !== 'win32';

export const abstractPath = (name: string): string => `\0${name}`.padEnd(SOCKET_PATH_BYTES, '-');

function pathOf(label: string): string {
  const name = `quorate-${createHash('sha256').update(label).digest('hex').slice(0, 32)}`;
  // Not the user's own temporary folder, since members may run as several users.
  if (IS_FILE) return `/tmp/${name}`;
  // Linux keeps abstract names for each network namespace, as it does ports.
  return process.platform === 'linux' ? abstractPath(name) : `\\\\.\\pipe\\${name}`;
}

export const holdLabel: Network['holdLabel'] = (label) => {
  const path = pathOf(label);
  let isHeld = true;
  const listen = (): void => {
    if (!isHeld) return;
    try {
      // A killed process leaves its file behind.
      if (IS_FILE) rmSync(path, { force: true });
      withSpareDescriptor(() => server.listen({ path, exclusive: true }).unref());
    } catch {
      // Ignored, for the same reasons as an 'error' event below.
    }
  };
  // Other errors are harmless. If the name is taken, the label exists. If local sockets are forbidden, `findLabel`
  // reports that it may be held.
  const server = createServer((socket) => socket.destroy()).on('error', (error) => {
    if (isOutOfDescriptors(error) && !server.listening) setTimeout(listen, RETRY_MS).unref();
  });
  listen();
  return () => {
    isHeld = false;
    server.close();
  };
};

export const findLabel: Network['findLabel'] = (label, done) => {
  // Bun takes no name of the full length, and its errors do not tell a missing socket from any other failure.
  if (IS_BUN) return nextTick(done, true);
  const found = (mayBeHeld: boolean): void => {
    socket.destroy();
    refillReserve();
    done(mayBeHeld);
  };
  makeRoomForSocket();
  const socket = connect({ path: pathOf(label) })
    .once('connect', () => found(true))
    .once('error', ({ code }: NodeJS.ErrnoException) => found(code !== 'ECONNREFUSED' && code !== 'ENOENT'));
};
