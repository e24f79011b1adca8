/// <reference types="node" preserve="true" />
import { RemoteReplication } from '../protocols/replica/remote/remote-replication.js';
import { ClientBase } from './client/client.js';
import type { ClientOptions } from './client/settings.js';

/* `quorate/client` has what a process needs that is not a member, and so loads in a fraction of the time. `quorate` has it all too. */

/** Uses a cluster's replicated state without being a member: it has no vote, no copy of the state, and no port. */
export class Client extends ClientBase {
  /**
   * Resolves once one of the members at these addresses serves, and the client has a session. If none does, it rejects
   * with `NOT_CONNECTED`, and says what each address did. From then on the client moves between members by itself.
   */
  static async connect(addresses: string | readonly string[], options: ClientOptions = {}): Promise<Client> {
    const client = new Client(RemoteReplication, addresses, options);
    await client.start(options);
    return client;
  }
}

export { Counter } from './blocks/counter/counter.js';
export { Election } from './blocks/locks/election.js';
export { Lock } from './blocks/locks/lock.js';
export { Semaphore } from './blocks/locks/semaphore.js';
export { ReplicatedMap } from './blocks/map/replicated-map.js';
export { Schedule } from './blocks/schedule/schedule.js';
export type { CallTrace } from './core/diagnostics.js';
export { QuorateError } from './core/errors.js';
export { defineBlock } from './machines/block.js';
export { cbor } from './machines/cbor-codec.js';
export { avro } from './machines/value-codec.js';
