import { formGroup, scriptTrial } from '../node-trials.js';
import { callAll } from '../processes.js';
import { durableRedis, redis } from '../servers/redis.js';

const MANY = 1024;
const BURST = 64;

const LOADS = [
  {
    key: 'socket-io.clients.1',
    label: 'Broadcast to a client of each other server, 1 in flight',
    call: ['toClients', 1],
  },
  {
    key: `socket-io.clients.${MANY}`,
    label: `Broadcast to a client of each other server, ${MANY} in flight`,
    call: ['toClients', MANY],
  },
  {
    key: `socket-io.servers.${MANY}`,
    label: `Broadcast to servers, of which 1 in ${BURST} is for their clients, ${MANY} in flight`,
    call: ['toServers', MANY / BURST, BURST],
  },
];

const workloads = LOADS.map(({ key, call: [method, ...args] }) => ({
  figures: [key],
  run: async ([emitter], timing) => ({ [key]: await emitter.call(method, timing, ...args) }),
}));

const trialOf = (description, startServers) =>
  scriptTrial({
    ...description,
    group: 'Socket.IO',
    script: 'socket-io-server.js',
    workloads,
    warmed: workloads.length,
    async start(servers, settings) {
      await startServers(servers, settings);
      const [emitter, ...others] = servers;
      await emitter.call('connectClients', await callAll(others, 'port'));
    },
  });

function redisTrial({ withPrimary, waits, ...description }) {
  const trial = trialOf(description, (servers, { port }) => callAll(servers, 'startOnRedis', port, waits));
  return {
    ...trial,
    launch: (settings) => withPrimary(settings, (port) => trial.launch({ ...settings, port })),
  };
}

export const title = 'Socket.IO';

export const trials = [
  trialOf({ system: 'Quorate' }, (servers) => formGroup(servers, { stack: 'elastic' })),
  redisTrial(redis),
  redisTrial(durableRedis),
];

export const rows = LOADS.flatMap(({ key, label }) => {
  const row = { label, key, unit: 'broadcasts/s', better: 'higher' };
  return [
    { ...row, against: redis.system, goal: 2 },
    { ...row, against: durableRedis.system },
  ];
});
