// Run it in several terminals, each with a name: node examples/chat.js alice
import { createInterface } from 'node:readline';
import { Channel } from 'quorate';

const channel = await Channel.open('tcp', { name: process.argv[2] });

const names = (members) => members.map(({ name }) => name).join(', ');
channel.on('view', ({ members, left }) => {
  if (left.length > 0) console.log(`* ${names(left)} left`);
  console.log(`* here: ${names(members)}`);
});
channel.on('message', ({ sender, payload }) => console.log(`${sender.name}: ${payload}`));

await channel.connect('chat');
for await (const line of createInterface({ input: process.stdin })) await channel.send(line);
await channel.close();
