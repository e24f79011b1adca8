import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { constants, networkInterfaces } from 'node:os';

const MARK = 'QUORATE_BENCH_NAMESPACE';
const SET_UP = 'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo';

/** Arguments for `unshare` that run `command` in a new network namespace, which ends when it does. */
function isolated(...command) {
  const asRoot = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  return ['--net', ...asRoot, 'sh', '-c', `${SET_UP} && exec "$@"`, 'sh', ...command];
}

/** Whether this process is in a namespace of ours, from which no multicast can reach a real network. */
export const isIsolated = () =>
  MARK in process.env &&
  Object.values(networkInterfaces()).every((addresses) => addresses.every(({ internal }) => internal));

export const withoutNamespace = () =>
  isIsolated()
    ? undefined
    : 'it runs only in the network namespace that --peers makes, given unshare, ip and the right to use them';

export const canIsolate = () => !(MARK in process.env) && spawnSync('unshare', isolated('true')).status === 0;

/** Runs this program again, with the same arguments, where there is only loopback. Resolves to its exit code. */
export async function rerunIsolated() {
  const command = isolated(process.execPath, ...process.execArgv, ...process.argv.slice(1));
  const child = spawn('unshare', command, { stdio: 'inherit', env: { ...process.env, [MARK]: '1' } });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill(signal));
  const [code, signal] = await once(child, 'exit');
  return code ?? 128 + constants.signals[signal];
}
