import type { Address } from '../../core/address.js';
import type { Entries } from './entries.js';
import { MAX_PORT } from './server-entry.js';

const DEFAULT_PORT = 8080;

/** Unlike ZooKeeper's, the admin server is off unless asked for, and on loopback unless told otherwise. */
export function readAdminAddress(entries: Entries): Address | undefined {
  const port = entries.filled('admin.serverPort');
  const host = entries.filled('admin.serverAddress');
  const isOn = entries.filled('admin.enableServer')?.boolean() ?? (port ?? host) !== undefined;
  if (!isOn) return undefined;
  const https = entries.filled('admin.forceHttps');
  if (https?.boolean())
    throw https.error(
      'is not supported. Remove it and put a proxy in front, or set admin.enableServer=false.',
    );
  return { host: host?.host() ?? '127.0.0.1', port: port?.integer(0, MAX_PORT) ?? DEFAULT_PORT };
}
