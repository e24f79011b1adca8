import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

/**
 * Identifies the network namespace. A host name cannot: containers may share a name but not their ports, or the
 * reverse.
 */
export function namespaceId(): string {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/net');
  } catch {
    // Only Linux has network namespaces.
    return hostname();
  }
}
