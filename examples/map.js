// A shared map with change events: node examples/map.js
import { ReplicatedMap } from 'quorate';
import { withThreeMembers } from './support/three-members.js';

await withThreeMembers('map', {}, async (...channels) => {
  const [a, b, c] = channels.map((channel) => new ReplicatedMap(channel, 'prices'));
  c.on('change', ({ key, value }) =>
    console.log(`C sees ${key}: ${value ? `${value.cents} cents` : 'deleted'}`),
  );

  await a.set('tea', { cents: 300 });
  await b.set('cake', { cents: 450 });

  // Both want to raise the price that they saw. Only one does.
  const raised = await Promise.all(
    [a, b].map((prices) => prices.compareAndSet('tea', { cents: 300 }, { cents: 320 })),
  );
  await b.delete('cake');

  const entries = await c.entries();
  console.log(`${raised.filter(Boolean).length} of 2 raises won, and C holds ${JSON.stringify(entries)}`);
});
