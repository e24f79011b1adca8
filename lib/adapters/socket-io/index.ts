import type { Namespace } from 'socket.io';
import type { Adapter } from 'socket.io-adapter';
import { MAX_TIMER_MS } from '../../util/timeout-queue.js';
import { checkKeys, notAChannel, refuseArgument } from '../../core/arguments.js';
import { checkName, describeValue } from '../../core/names.js';
import { Channel, Client } from '../../index.js';
import { QuorateAdapter } from './adapter.js';
import { Bus } from './bus.js';

/** The options of `createAdapter`. */
export interface AdapterOptions {
  /** Only servers with the same key work together. The default is `socket.io`. */
  readonly key?: string;
  /** How many milliseconds to wait for a server that is in the view and does not answer. The default is 5,000. */
  readonly requestsTimeout?: number;
  /**
   * How many bytes each member keeps of recent broadcasts, for connection state recovery. The sessions of disconnected
   * clients may take as much again. The default is 32 MiB.
   */
  readonly maxRecoveryBytes?: number;
}

const buses = new WeakMap<Channel, Map<string, Bus>>();

function busOf(channel: Channel, key: string): Bus {
  const byKey = buses.get(channel) ?? new Map<string, Bus>();
  const bus = byKey.get(key) ?? new Bus(channel, `quorate.${key}`);
  buses.set(channel, byKey.set(key, bus));
  return bus;
}

function checkChannel(given: unknown): void {
  if (given instanceof Client)
    refuseArgument(
      'createAdapter needs a Channel, because a Client gets no messages from the group. Open one with Channel.open.',
    );
  if (!(given instanceof Channel)) notAChannel('createAdapter', given);
}

function checkAmount(name: string, value: number, max: number): void {
  if (!Number.isInteger(value) || value < 1 || value > max)
    refuseArgument(`"${name}" must be a whole number from 1 to ${max}, not ${describeValue(value)}.`);
}

/**
 * Makes an adapter for `io.adapter`, through which the Socket.IO servers of all members of the channel act as one.
 * It needs no quorum. Several servers may share one channel.
 */
export function createAdapter(channel: Channel, options: AdapterOptions = {}): (nsp: unknown) => Adapter {
  checkChannel(channel);
  checkKeys('createAdapter', options, ['key', 'requestsTimeout', 'maxRecoveryBytes']);
  const { key = 'socket.io', requestsTimeout = 5000, maxRecoveryBytes = 32 * 2 ** 20 } = options;
  checkName('The key of an adapter', key);
  checkAmount('requestsTimeout', requestsTimeout, MAX_TIMER_MS);
  checkAmount('maxRecoveryBytes', maxRecoveryBytes, Number.MAX_SAFE_INTEGER);
  const bus = busOf(channel, key);
  // Socket.IO calls it with `new`, so it cannot be an arrow function.
  return function (nsp) {
    return new QuorateAdapter(nsp as Namespace, bus, { requestsTimeout, maxRecoveryBytes });
  };
}
