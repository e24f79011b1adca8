import elastic from '../../stacks/elastic.json' with { type: 'json' };
import local from '../../stacks/local.json' with { type: 'json' };
import raft from '../../stacks/raft.json' with { type: 'json' };
import sequencer from '../../stacks/sequencer.json' with { type: 'json' };
import tcp from '../../stacks/tcp.json' with { type: 'json' };
import udp from '../../stacks/udp.json' with { type: 'json' };
import zab from '../../stacks/zab.json' with { type: 'json' };

/** The stacks that ship with Quorate, by name. They are imported, not read, so that a bundle contains them. */
export const READY_STACKS: ReadonlyMap<string, unknown> = new Map(
  Object.entries({ elastic, local, raft, sequencer, tcp, udp, zab }),
);
