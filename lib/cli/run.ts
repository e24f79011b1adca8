import { formatAddress, type Address } from '../core/address.js';
import { Channel, type ChannelOptions } from '../index.js';

/** `quorate run`: one member, until a signal ends it. Rejects if it stops by itself. */
export async function run(
  stack: string,
  cluster: string | undefined,
  { admin, ...options }: ChannelOptions & { readonly admin?: Address | undefined },
  say: (line: string) => void,
): Promise<void> {
  const channel = await Channel.open(stack, options);
  // Before it connects, so that a probe can ask why that takes long.
  const pages = admin && (await (await import('../admin/http/server.js')).serveAdmin(channel, admin));
  channel.on('close', () => void pages?.close());
  if (admin) say(`The status page is at http://${formatAddress(admin)}/`);
  const state = { signalled: false };
  const ended = new Promise<Error | undefined>((resolve) => {
    channel.on('error', resolve).on('close', () => resolve(undefined));
  });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // A second signal finds no listener, and ends the process at once.
    process.once(signal, () => {
      state.signalled = true;
      void channel.close();
    });
  }

  channel.once('view', () => {
    const { self, cluster: joined = '' } = channel.status();
    if (self) say(`${self.name} is at ${formatAddress(self.address)}, in cluster "${joined}"`);
  });
  channel.on('view', ({ members }) => say(`View: ${members.map(({ name }) => name).join(', ')}`));
  channel.on('leader', (leader) => say(`Leader: ${leader ?? '(none)'}`));
  await channel.connect(cluster).catch((error: unknown) => {
    if (state.signalled) return;
    // A refused argument leaves the channel open, and the admin server would keep the process alive.
    void pages?.close();
    throw error;
  });
  const error = await ended;
  if (error) throw error;
}
