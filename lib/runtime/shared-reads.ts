import { Socket, type OnReadOpts, type SocketConstructorOpts } from 'node:net';
import { viewOf } from '../util/buffer-view.js';

/** Left to itself, Node allocates 64 KiB for each read, and then copies what it has read to a buffer that fits. */
const buffer = Buffer.allocUnsafeSlow(256 * 1024);

/** The `onread` option of a socket that reads into the one buffer that all such sockets share. */
export const sharedReads = (received: (chunk: Buffer) => void): OnReadOpts => ({
  buffer,
  // Bun reads into a buffer of its own.
  callback(length, filled) {
    received(viewOf(filled, 0, length));
    return true;
  },
});

interface Handle {
  readonly useUserBuffer?: unknown;
}

/**
 * A server cannot give `onread` to the sockets that it accepts, so this moves the connection to a new socket that has
 * it. Call it before any data has been read. It returns the same socket for TLS, if Node has no such handle, or if the
 * socket has been written to, ended or paused, which the new one would not know of.
 */
export function withSharedReads(accepted: Socket, received: (chunk: Buffer) => void): Socket {
  const owner = accepted as Socket & { _handle?: Handle | null };
  const handle = owner._handle;
  const isInUse = accepted.writableLength > 0 || accepted.writableEnded || accepted.isPaused();
  if (isInUse || 'encrypted' in accepted || typeof handle?.useUserBuffer !== 'function') return accepted;
  owner._handle = null;
  accepted.destroy();
  return new Socket({ handle, onread: sharedReads(received) } as SocketConstructorOpts);
}
