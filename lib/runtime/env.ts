import '../util/bundle-require.cjs';
import { randomBytes } from 'node:crypto';
import { uptime } from 'node:os';
import { pino, type LevelWithSilent } from 'pino';
import type { Clock } from '../util/clock.js';
import type { Env, Logger, Random } from '../core/env.js';
import { clearTimeout, performance, RealDate, setImmediate, setTimeout } from '../util/real-time.js';
import { IS_BUN, refuseLockOnBun, refuseUncheckedDatabaseOnBun } from './bun.js';
import { openCrashMark } from './crash-mark.js';
import { keepReserve, withSpareDescriptor } from './descriptors.js';
import { realDisk } from './disk.js';
import { realKubernetes } from './kubernetes.js';
import { realMemory } from './memory.js';
import { realNetwork } from './network.js';
import { ownProject } from './project.js';
import { SqlMemberTable } from './sql-member-table.js';

let uptimeOffsetMs: number | undefined;

/**
 * Linux reads the uptime from a file. With no descriptor free, libuv falls back to whole seconds, which would look like
 * a jump. So the last offset is reused then.
 */
const readUptime = (hasRoom: boolean): number => {
  if (hasRoom || uptimeOffsetMs === undefined) uptimeOffsetMs = uptime() * 1000 - performance.now();
  return uptimeOffsetMs + performance.now();
};

const realClock: Clock = {
  now: () => performance.now(),
  wallTime: () => RealDate.now(),
  uptime: () => withSpareDescriptor(readUptime),
  after(delayMs, action) {
    const timeout = setTimeout(action, delayMs);
    return { cancel: () => clearTimeout(timeout) };
  },
  atTurnEnd: (action) => void setImmediate(action),
};

const realRandom: Random = { fraction: () => Math.random(), bytes: (length) => randomBytes(length) };

const disk = IS_BUN ? { ...realDisk, tryLock: refuseLockOnBun } : realDisk;

/** A pino logger that writes to standard error. */
export const stderrLogger = (level: LevelWithSilent): Logger =>
  pino({ name: 'quorate', level }, process.stderr);

/** The `Env` of a real process: the system's clock, network and disk. */
export function realEnv(log: Logger = stderrLogger('warn')): Env {
  keepReserve();
  return {
    clock: realClock,
    random: realRandom,
    network: realNetwork,
    disk,
    sharedDisk: disk,
    openMemberTable(options) {
      refuseUncheckedDatabaseOnBun(options.url);
      return new SqlMemberTable(options);
    },
    log,
    project: ownProject,
    kubernetes: realKubernetes,
    memory: realMemory,
    openCrashMark,
  };
}
