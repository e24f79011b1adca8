// A Socket.IO worker on the default stack, which never closes its channel. It prints its port when it listens.
import { createServer } from 'node:http';
import { Channel } from 'quorate';
import { createAdapter } from 'quorate/socket.io';
import { Server } from 'socket.io';

const { name, properties, requestsTimeout } = JSON.parse(process.argv[2]);
const channel = await Channel.open(undefined, { name, properties });
const http = createServer();
const io = new Server(http, { connectionStateRecovery: {} });
io.adapter(createAdapter(channel, { requestsTimeout }));
await channel.connect('chat');

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const outcomeOf = (promise) => promise.catch((error) => error.message);

let count = 0;
setInterval(() => io.to('lobby').emit('count', name, ++count), 5);

io.on('name', (answer) => answer(name));
io.on('connection', (socket) => {
  if (!socket.recovered) socket.join('lobby');
  socket.data.name ??= name;
  socket.on('servers', async (ack) => ack(await outcomeOf(io.sockets.adapter.serverCount())));
  socket.on('names', async (ack) => ack(await outcomeOf(io.serverSideEmitWithAck('name'))));
  socket.on('homes', async (ack) => ack((await io.fetchSockets()).map(({ data }) => data.name)));
  socket.on('block', block);
});

http.listen(0, '127.0.0.1', () => console.log(`port ${http.address().port}`));
