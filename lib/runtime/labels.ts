import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import type { Network } from '../core/env.js';

/*
 * A label is a local socket that listens under a name and carries no data. The system completes a connection to it
 * even while its process is frozen, and refuses one as soon as the process has died.
 */

/** Releases of Node differ in how they pad an abstract name that is shorter. */
const SOCKET_PATH_BYTES = 108;
const IS_FILE = process.platform !== 'linux' && process.platform !== 'win32';

function pathOf(label: string): string {
  const name = `quorate-${createHash('sha256').update(label).digest('hex').slice(0, 32)}`;
  // Not the user's own temporary folder, since members may run as several users.
  if (IS_FILE) return `/tmp/${name}`;
  // Linux keeps abstract names for each network namespace, as it does ports.
  return process.platform === 'linux' ? `\0${name}`.padEnd(SOCKET_PATH_BYTES, '-') : `\\\\.\\pipe\\${name}`;
}

export const holdLabel: Network['holdLabel'] = (label) => {
  const path = pathOf(label);
  // Either the name is taken, so the label is there, or local sockets are forbidden, so no reader can rule it out.
  const server = createServer((socket) => socket.destroy()).on('error', () => undefined);
  try {
    // A killed process leaves its file behind.
    if (IS_FILE) rmSync(path, { force: true });
    server.listen({ path, exclusive: true }).unref();
  } catch {
    // As for an 'error'.
  }
  return () => void server.close();
};

export const findLabel: Network['findLabel'] = (label, done) => {
  const socket = connect({ path: pathOf(label) })
    .once('connect', () => {
      socket.destroy();
      done(true);
    })
    .once('error', ({ code }: NodeJS.ErrnoException) => done(code !== 'ECONNREFUSED' && code !== 'ENOENT'));
};
