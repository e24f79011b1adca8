import { fdAll } from '../protocols/detection/fd-all.js';
import { fdSock } from '../protocols/detection/fd-sock.js';
import { verifySuspect } from '../protocols/detection/verify-suspect.js';
import { dnsPing } from '../protocols/discovery/dns-ping.js';
import { filePing } from '../protocols/discovery/file-ping.js';
import { kubePing } from '../protocols/discovery/kube-ping.js';
import { ping } from '../protocols/discovery/ping.js';
import { sqlPing } from '../protocols/discovery/sql-ping.js';
import { tcpping } from '../protocols/discovery/tcpping.js';
import { gms } from '../protocols/membership/gms.js';
import { merge } from '../protocols/membership/merge.js';
import { sequencer } from '../protocols/ordering/sequencer.js';
import { primary } from '../protocols/primary/primary.js';
import { raft } from '../protocols/raft/raft.js';
import { compress } from '../protocols/reliable/compress.js';
import { frag } from '../protocols/reliable/frag.js';
import { nakack } from '../protocols/reliable/nakack.js';
import { unicast } from '../protocols/reliable/unicast.js';
import { replica } from '../protocols/replica/replica.js';
import { stateTransfer } from '../protocols/state/state-transfer.js';
import { loopback } from '../protocols/transport/loopback.js';
import { tcp } from '../protocols/transport/tcp.js';
import { udp } from '../protocols/transport/udp.js';
import { zab } from '../protocols/zab/zab.js';
import { counters } from './blocks/counter/counter-machine.js';
import { locks } from './blocks/locks/lock-machine.js';
import { maps } from './blocks/map/map-machine.js';
import { schedules } from './blocks/schedule/schedule-machine.js';
import type { BuiltIns } from './channel/setup.js';
import { objects } from './objects/machine.js';

export const builtIns: BuiltIns = {
  /** In the order in which they stand in a stack. */
  layers: [
    tcp,
    udp,
    loopback,
    tcpping,
    ping,
    dnsPing,
    kubePing,
    filePing,
    sqlPing,
    merge,
    fdSock,
    fdAll,
    verifySuspect,
    nakack,
    unicast,
    gms,
    frag,
    compress,
    sequencer,
    stateTransfer,
    raft,
    zab,
    primary,
    replica,
  ],
  blocks: [counters, locks, maps, objects, schedules],
};
