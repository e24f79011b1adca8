/// <reference types="node" preserve="true" />
import type { BackendFactory } from 'bullmq';
import { checkWaitOptions } from '../../core/wait-options.js';
import { blockAt, defineBlock, type BinaryBlock, type BlockHost } from '../../machines/block.js';
import { DEFAULT_TIMEOUT_MS } from '../../machines/call-options.js';
import { QueueBackend } from './backend.js';
import { Connection } from './connection.js';
import { JobsMachine } from './machine/jobs-machine.js';

/** The block that holds BullMQ's queues. Pass it to `Channel.open` in `blocks`, at every member. */
export const jobs: BinaryBlock = defineBlock({
  name: 'bullmq',
  encoding: 'binary',
  machine: () => new JobsMachine(),
});

/** The options of `createBackendFactory`. */
export interface BackendOptions {
  /**
   * How many milliseconds a call waits for the cluster before it rejects. A worker or a `QueueEvents` emits `'error'` instead, and goes on
   * waiting. The default is 30,000.
   */
  readonly timeout?: number | undefined;
}

/** Makes BullMQ keep its queues in the cluster of this channel or client. Pass the result to `setDefaultBackendFactory`. */
export function createBackendFactory(channel: BlockHost, options: BackendOptions = {}): BackendFactory {
  checkWaitOptions('createBackendFactory', options, ['timeout']);
  const { timeout = DEFAULT_TIMEOUT_MS } = options;
  const handle = blockAt(channel, jobs, 'createBackendFactory');
  return (name, queueOptions, { blocking = false, withBlockingConnection: isWorker = false } = {}) => {
    const connection = new Connection(handle, timeout, blocking || isWorker);
    return new QueueBackend(connection, name, queueOptions, isWorker ? 'worker' : 'queue');
  };
}
