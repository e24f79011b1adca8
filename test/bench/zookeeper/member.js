// The server of `quorate zk-server`, in a process that can also tell what it retains.
import { ZooKeeperServer } from 'quorate/zookeeper';
import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { retainedBytes } from '../memory.js';
import { snapshotCalls } from '../snapshots.js';
import { clientOf } from './client.js';

let client;
let server;

serve({
  async start(configFile, port) {
    client = clientOf(port);
    server = await ZooKeeperServer.start(configFile);
  },
  port: () => client.port(),
  write: () => client.write(),
  status: () => server.channel.status(),
  retainedBytes,
  ...snapshotCalls(() => server.channel),
});
