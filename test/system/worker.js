// A nameless worker. It prints the counter when it is ready, and each new value as soon as its write has resolved.
import { Channel, Counter } from 'quorate';

const machines = {
  /** Ends the process at the command `poison`, if POISON is set. */
  fragile: () => ({
    apply(command) {
      if (command === 'poison' && process.env.POISON) process.kill(process.pid, 'SIGKILL');
    },
    query() {},
    *snapshot() {},
    restore() {},
  }),
};

const channel = await Channel.open('elastic', { properties: JSON.parse(process.argv[2]), machines });
await channel.connect('workers');
await channel.ready();
process.once('SIGTERM', () => channel.close());

const counter = new Counter(channel, 'hits');
if (process.argv[3]) await channel.machine('fragile').submit(process.argv[3]);
const { role, self } = channel.status();
console.log(`ready ${role} ${self.address.port} ${await counter.get()}`);
try {
  for (;;) console.log(await counter.add(1));
} catch (error) {
  if (error.code !== 'CLOSED') throw error;
}
