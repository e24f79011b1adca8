import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { Channel, Counter } from 'quorate';
import { serve } from '../../dist/lib/cli/demo/remote.js';

/* One process of security.test.ts: a member, or an outsider who sends recordings. */

let channel, load;
const messages = [];
const warnings = [];
const views = [];

serve({
  async start(stack, name, properties) {
    const logger = pino({ level: 'warn' }, { write: (line) => warnings.push(JSON.parse(line).msg) });
    channel = await Channel.open(stack, { name, properties, logger });
    channel.on('message', ({ payload }) => messages.push(payload.toString()));
    channel.on('view', ({ members }) =>
      views.push(
        members
          .map((member) => member.name)
          .sort()
          .join(),
      ),
    );
    await channel.connect();
  },

  ready: () => channel.ready(),
  whyNotReady: () => channel.status().whyNotReady,
  close: () => channel.close(),
  send: (text) => channel.send(text),
  add: (amount) => new Counter(channel, 'count').add(amount),
  seen: () => ({ messages, warnings, views, dropped: channel.status().dropped }),

  startLoad() {
    const state = { running: true, added: 0 };
    const add = async () => {
      for (; state.running; state.added++) await new Counter(channel, 'count').add(1);
    };
    load = { state, ended: Promise.allSettled(Array.from({ length: 8 }, add)) };
  },

  async stopLoad() {
    load.state.running = false;
    const failures = (await load.ended).flatMap(({ reason }) => reason?.message ?? []);
    return { added: load.state.added, failures };
  },

  async resend(packets) {
    const datagrams = createSocket('udp4');
    for (const { isTcp, host, port, hex } of packets) {
      const bytes = Buffer.from(hex, 'hex');
      if (isTcp) {
        const socket = connect({ host, port }).on('error', () => {});
        await new Promise((resolve) => socket.resume().end(bytes).once('close', resolve));
      } else await Promise.all([datagrams.send(bytes, port, host), sleep(1)]);
    }
    await once(datagrams.close(), 'close');
  },
});
