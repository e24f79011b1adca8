import type { Consensus } from './consensus.js';
import type { Fragmentation, Link, Multicast } from './delivery.js';
import type { Discovery, Verification } from './discovery.js';
import type { Replication } from './replication.js';
import type { StateTransfer } from './state-transfer.js';
import type { Transport } from './transport.js';

// The built-in services are added as a user's are, so that `Layer` depends on none of them.
declare module '../layer.js' {
  interface Services {
    transport: Transport;
    discovery: Discovery;
    verification: Verification;
    multicast: Multicast;
    link: Link;
    fragmentation: Fragmentation;
    state: StateTransfer;
    consensus: Consensus;
    replication: Replication;
  }
}
