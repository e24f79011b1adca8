import type { Call } from '../../../core/services/replication.js';
import { ZOOKEEPER_MACHINE } from '../../state/commands.js';

/** A call to the ZooKeeper machine that ends through the given callbacks. */
export const callTo = (
  kind: Call['kind'],
  bytes: Call['bytes'],
  { resolve, reject }: Pick<Call, 'resolve' | 'reject'>,
): Call => ({
  machine: ZOOKEEPER_MACHINE,
  kind,
  bytes,
  idempotencyKey: undefined,
  sent: false,
  withdrawn: false,
  resolve,
  reject,
});
