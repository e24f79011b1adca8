// Runs web-service.js as four workers on one HTTP port: node examples/web-service-workers.js
import cluster from 'node:cluster';
import { fileURLToPath } from 'node:url';

cluster.setupPrimary({ exec: fileURLToPath(new URL('web-service.js', import.meta.url)) });
for (let count = 0; count < 4; count++) cluster.fork();

// A worker that never came up is not replaced, since the next would fail in the same way.
let isStopping = false;
cluster.on('listening', (worker) => worker.once('exit', () => isStopping || cluster.fork()));

function stop() {
  isStopping = true;
  for (const worker of Object.values(cluster.workers)) worker.process.kill('SIGTERM');
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, stop);
