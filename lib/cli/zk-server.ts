import { useThreadPool } from '../runtime/file-calls.js';
import { ZooKeeperServer, type ServerOptions } from '../zookeeper/server/main/server.js';

/** `quorate zk-server`: one server, until a signal ends it. Rejects if it stops by itself. */
export async function runZooKeeperServer(config: string, options: ServerOptions): Promise<void> {
  useThreadPool();
  const starting = ZooKeeperServer.start(config, options);
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // A second signal finds no listener, and ends the process at once.
    process.once(
      signal,
      () =>
        void starting.then(
          (server) => server.close(),
          () => undefined,
        ),
    );
  }
  const server = await starting;
  await new Promise<void>((resolve, reject) => server.on('error', reject).on('close', resolve));
}
