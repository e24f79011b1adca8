// Total order, state transfer, a topic and remote calls, with no disk: node examples/tally.js
import { Channel, Rpc } from 'quorate';

async function join(name) {
  let votes = [];
  const channel = await Channel.open('sequencer', {
    name,
    // A member that joins gets the votes so far, and then each later one.
    state: {
      get: () => votes,
      async set(chunks) {
        votes = [];
        for await (const chunk of chunks) votes.push(String(chunk));
      },
    },
  });
  const topic = channel.topic('votes');
  topic.subscribe((vote) => votes.push(vote));
  const rpc = new Rpc(channel, 'tally', { votes: () => votes });
  await channel.connect('tally');
  return { channel, topic, rpc };
}

const a = await join('A');
await a.topic.publish('tea');
const b = await join('B');
await b.topic.publish('coffee');
const c = await join('C');

// A call to all is a multicast too, so it comes after C's own vote everywhere.
await c.topic.publish('water');
for (const { member, value } of await c.rpc.callMany('votes'))
  console.log(`${member.name} has ${value.join(', ')}`);
await Promise.all([a, b, c].map(({ channel }) => channel.close()));
