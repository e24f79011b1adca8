import fs from 'node:fs';
import { Queue } from '../util/queue.js';
import { clearInterval, performance, setImmediate, setInterval, setTimeout } from '../util/real-time.js';
import { descriptorsLacking } from './descriptors.js';
import { FileThread, type FileCall, type PendingCall } from './file-thread.js';

/*
 * File calls run on dedicated threads, because the application may fill libuv's pool. Trying the pool first would not
 * be safe: a call that waits there cannot be cancelled, and a late write would overwrite newer data.
 */

const MOST_THREADS = 4;
/** A call that has waited this long, as behind the sync of a snapshot, gets another thread. */
const LONGEST_WAIT_MS = 10;
const RETIREMENT_INTERVAL_MS = 30_000;
const RETRY_START_MS = 1000;
/** A thread's event loop needs descriptors. This is enough, with some to spare. */
const DESCRIPTORS_TO_START = 8;

/**
 * Under Node's permission model no thread is started, because a thread without the process's flags would escape the
 * model.
 */
export const IS_RESTRICTED = 'permission' in process;

const waiting = new Queue<PendingCall>();
const threads = new Set<FileThread>();
/** The most recently used thread is taken first, so that the others stay idle and can be retired. */
const idle: FileThread[] = [];
let starting: FileThread | undefined;
let startsAgainAt = IS_RESTRICTED ? Infinity : 0;
let isWatchingQueue = false;
let fewestIdle = 0;
let retiring: NodeJS.Timeout | undefined;

function runInPool(pending: PendingCall): void {
  const { name, args } = pending.call;
  (fs[name] as (...args: unknown[]) => void)(...args, (error: Error | null, value: unknown) =>
    error ? pending.reject(error) : pending.resolve(value),
  );
}

function startThread(): void {
  if (starting || threads.size >= MOST_THREADS || performance.now() < startsAgainAt) return;
  if (descriptorsLacking(DESCRIPTORS_TO_START) > 0) return;
  try {
    const thread: FileThread = new FileThread({
      idle() {
        if (starting === thread) starting = undefined;
        idle.push(thread);
        dispatch();
      },
      ended() {
        if (!threads.delete(thread)) return;
        if (starting === thread) starting = undefined;
        if (idle.includes(thread)) idle.splice(idle.indexOf(thread), 1);
        startsAgainAt = performance.now() + RETRY_START_MS;
        dispatch();
      },
    });
    threads.add((starting = thread));
  } catch {
    startsAgainAt = performance.now() + RETRY_START_MS;
  }
  if (threads.size > 1) retiring ??= setInterval(retireThreads, RETIREMENT_INTERVAL_MS).unref();
}

/** Ends the threads that stayed idle for the whole interval. One thread is always kept. */
function retireThreads(): void {
  for (const thread of idle.splice(0, Math.min(fewestIdle, threads.size - 1))) {
    threads.delete(thread);
    thread.end();
  }
  fewestIdle = idle.length;
  if (threads.size > 1) return;
  clearInterval(retiring);
  retiring = undefined;
}

function watchQueue(): void {
  const first = waiting.at(0);
  if (isWatchingQueue || !first) return;
  isWatchingQueue = true;
  const review = (): void => {
    isWatchingQueue = false;
    if (waiting.at(0) === first) startThread();
    watchQueue();
  };
  // After a blocked event loop, timers fire before the answers that have come meanwhile are read.
  setTimeout(() => setImmediate(review), LONGEST_WAIT_MS).unref();
}

function dispatch(): void {
  if (threads.size === 0 && waiting.length > 0) startThread();
  while (waiting.length > 0 && (idle.length > 0 || threads.size === 0)) {
    const pending = waiting.shift() as PendingCall;
    const thread = idle.pop();
    if (thread) thread.run(pending);
    else runInPool(pending);
  }
  fewestIdle = Math.min(fewestIdle, idle.length);
  watchQueue();
}

/** Resolves to what the synchronous form of the call returns. If no thread can be started, libuv's pool makes the call. */
export const callFile = <T = void>(call: FileCall): Promise<T> =>
  new Promise((resolve, reject) => {
    waiting.push({ call, resolve, reject });
    dispatch();
  });

/**
 * Leaves file calls to libuv's pool, which saves a thread's memory when no application shares the process. Call this
 * before any file call.
 */
export function useThreadPool(): void {
  startsAgainAt = Infinity;
}
