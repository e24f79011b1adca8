// Your own layer, named in a stack file like the built-in ones: node examples/custom-layer.js
import { once } from 'node:events';
import { Channel } from 'quorate';
import { lamport } from './custom-layer/lamport.js';

const stack = new URL('custom-layer/stack.xml', import.meta.url);
const layers = [lamport];
const [a, b] = await Promise.all(['A', 'B'].map((name) => Channel.open(stack, { name, layers })));
await a.connect('lamport');
await b.connect('lamport');

b.on('message', ({ sender }) => b.send('pong', { to: sender }));
while (a.view.members.length < 2) await once(a, 'view');
await a.send('ping', { to: b.status().self });
await once(a, 'message');
await Promise.all([a.close(), b.close()]);
