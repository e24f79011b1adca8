import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

/** Containers on one kernel may share a name and not their ports, or their ports and not a name. */
export function namespaceId(): string {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/net');
  } catch {
    // Only Linux has network namespaces.
    return hostname();
  }
}
