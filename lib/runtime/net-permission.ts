import { QuorateError } from '../core/errors.js';

/** Releases without the flag allow all sockets, although they say that the permission is missing. */
const isDenied = (): boolean =>
  'permission' in process &&
  process.allowedNodeEnvironmentFlags.has('--allow-net') &&
  !process.permission.has('net');

/** Call it before listening. Node throws its own error from a later tick, where nothing can catch it. */
export function checkNetPermission(): void {
  if (isDenied())
    throw new QuorateError('BIND_FAILED', "Node's permission model forbids sockets. Run with --allow-net.");
}
