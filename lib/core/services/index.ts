import type { Consensus } from './consensus.js';
import type { Fragmentation, Link, Multicast } from './delivery.js';
import type { Discovery, Verification } from './discovery.js';
import type { Replication } from './replication.js';
import type { StateTransfer } from './state-transfer.js';
import type { Transport } from './transport.js';

// The built-in services are added as a user's are, so that `Layer` depends on none of them.
declare module '../layer.js' {
  interface Services {
    /** Carries messages between members. From TCP, UDP or LOOPBACK. */
    transport: Transport;
    /** Finds other members. From a layer such as TCPPING. */
    discovery: Discovery;
    /** Checks whether a suspected member is alive. From VERIFY_SUSPECT. */
    verification: Verification;
    /** Reliable multicast within a view. From NAKACK. */
    multicast: Multicast;
    /** Reaches a peer by its name, whatever the view. From UNICAST. */
    link: Link;
    /** Splits large messages. From FRAG. */
    fragmentation: Fragmentation;
    /** Hands a state to a member that joins. From STATE_TRANSFER. */
    state: StateTransfer;
    /** One agreed log. From RAFT or ZAB. */
    consensus: Consensus;
    /** State machines on that log. From REPLICA. */
    replication: Replication;
  }
}
