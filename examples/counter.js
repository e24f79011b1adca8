// A counter that loses nothing when its leader goes: node examples/counter.js
import { Counter } from 'quorate';
import { withThreeMembers } from './support/three-members.js';

await withThreeMembers('counter', {}, async (...channels) => {
  const leader = channels.find((channel) => channel.status().role === 'leader');
  const [writer, reader] = channels.filter((channel) => channel !== leader);

  const hits = new Counter(writer, 'hits');
  const increments = Array.from({ length: 100 }, () => hits.add(1));
  await leader.close({ graceful: false });

  // Nobody retries: each call rides through the election, and takes effect once.
  const values = await Promise.all(increments);
  console.log(`100 increments returned ${values[0]} to ${values.at(-1)}`);
  console.log(`another member reads ${await new Counter(reader, 'hits').get()}`);
});
