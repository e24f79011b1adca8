// A chat with logins, rate limits and background jobs, on three workers and no other server.
//
//   npm install express express-session express-rate-limit socket.io bullmq
//   node examples/web-chat/main.js      Then open http://localhost:8080, and kill -9 a worker.
import cluster from 'node:cluster';
import { fileURLToPath } from 'node:url';

cluster.setupPrimary({ exec: fileURLToPath(new URL('worker.js', import.meta.url)) });
for (let count = 0; count < 3; count++) cluster.fork();

// A worker that never came up is not replaced, since the next would fail in the same way.
cluster.on('listening', (worker) => worker.once('exit', () => cluster.fork()));
