import { randomBytes } from 'node:crypto';
import { uptime } from 'node:os';
import type { LevelWithSilent } from 'pino';
import type { Clock, Env, Logger, Random } from '../core/env.js';
import { packages } from '../core/packages.js';
import { openCrashMark } from './crash-mark.js';
import { realDisk } from './disk.js';
import { realMemory } from './memory.js';
import { realNetwork } from './network.js';
import { ownProject } from './project.js';

const realClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  uptime: () => uptime() * 1000,
  after(delayMs, action) {
    const timeout = setTimeout(action, delayMs);
    return { cancel: () => clearTimeout(timeout) };
  },
  atTurnEnd: (action) => void setImmediate(action),
};

const realRandom: Random = { fraction: () => Math.random(), bytes: (length) => randomBytes(length) };

export const stderrLogger = (level: LevelWithSilent): Logger =>
  packages.pino()({ name: 'quorate', level }, process.stderr);

export const realEnv = (log: Logger = stderrLogger('warn')): Env => ({
  clock: realClock,
  random: realRandom,
  network: realNetwork,
  disk: realDisk,
  sharedDisk: realDisk,
  log,
  project: ownProject,
  memory: realMemory,
  openCrashMark,
});
