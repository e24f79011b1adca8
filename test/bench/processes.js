export const namesOf = (count) =>
  Array.from({ length: count }, (_, place) => String.fromCharCode(65 + place));

export const NAMES = namesOf(3);

/** For starting, draining and stopping, beyond the time that a measurement is meant to take. */
const GRACE_MS = 60_000;

function within(ms, what, promise) {
  let timer;
  const deadline = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`No answer to ${what} in ${ms / 1000} s.`)), ms);
  });
  return Promise.race([promise, deadline]).finally(() => clearTimeout(timer));
}

/**
 * Lends `use` a process from `spawn` for each name, each with `call`, `stop` and `kill`. They end with the launch
 * or with this process, and one that hangs fails the launch.
 */
export async function withProcesses({ warmUpMs, measureMs }, spawn, use, names = NAMES) {
  const children = names.map(spawn);
  const killAll = () => Promise.all(children.map((child) => child.kill()));
  const patienceMs = warmUpMs + measureMs + GRACE_MS;
  const members = children.map((child) => ({
    pid: child.pid,
    call: (method, ...args) => within(patienceMs, method, child.call(method, ...args)),
  }));
  process.on('exit', killAll);
  try {
    const result = await use(members);
    // A process writes its profile only if it exits by itself.
    await within(GRACE_MS, 'stop', Promise.all(children.map((child) => child.stop())));
    return result;
  } finally {
    await killAll();
    process.off('exit', killAll);
  }
}

export const callAll = (members, method, ...args) =>
  Promise.all(members.map((member) => member.call(method, ...args)));
