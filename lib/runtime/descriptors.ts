import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { isOutOfDescriptors } from '../core/disk.js';

/*
 * The process's reserve of file descriptors, for when the application has taken all others. A spare one is given up
 * and its place taken within one synchronous step, so the application's JavaScript cannot get in between.
 */

const RESERVE = 16;
/** Sockets leave this many, so that a search for peers cannot starve the log. */
const KEPT_FOR_FILES = 8;
/** A place that is left free for an accept may go to the application instead, so few are risked. */
const KEPT_FROM_ACCEPTS = 12;
const REFILL_INTERVAL_MS = 1000;

const spares: number[] = [];
let wanted = 0;
let socketsThisTick = 0;
let listeners = 0;
let refilling: NodeJS.Timeout | undefined;

/** As many as can be had, up to `count`. */
function take(count: number): number[] {
  const taken: number[] = [];
  try {
    while (taken.length < count) taken.push(openSync(devNull, 'r'));
  } catch (error) {
    // Where the device is missing or forbidden there is no reserve, and nothing to wait for.
    if (!isOutOfDescriptors(error)) wanted = 0;
  }
  return taken;
}

const release = (descriptors: readonly number[]): void => descriptors.forEach((one) => closeSync(one));

function refillLater(): void {
  refilling ??= setTimeout(() => {
    refilling = undefined;
    refillReserve();
    if (listeners === 0) return;
    makeRoomForAccept();
    refillLater();
  }, REFILL_INTERVAL_MS).unref();
}

/** Call it straight after closing a descriptor. It costs nothing while the reserve is full. */
export function refillReserve(): void {
  if (spares.length >= wanted) return;
  spares.push(...take(wanted - spares.length));
  makeRoomForAccept();
  if (spares.length < wanted) refillLater();
}

/** Call it when a member starts. The reserve is kept until the process ends. */
export function keepReserve(): void {
  wanted = RESERVE;
  refillReserve();
}

/** How many more would have to be closed before `count` can be opened. */
export function descriptorsLacking(count: number): number {
  const free = take(count);
  release(free);
  return wanted === 0 ? 0 : count - free.length;
}

function makeRoom(count: number, kept: number): boolean {
  const lacking = descriptorsLacking(count);
  if (lacking === 0) return true;
  if (lacking > spares.length - kept) return false;
  release(spares.splice(-lacking));
  refillLater();
  return true;
}

/** Runs a synchronous step that opens one file at a time, and may keep it. */
export function withSpareDescriptor<T>(step: (hasRoom: boolean) => T): T {
  const hasRoom = makeRoom(1, 0);
  try {
    return step(hasRoom);
  } finally {
    refillReserve();
  }
}

/** Call it just before a socket is made, which Node does by the next tick. */
export function makeRoomForSocket(): void {
  if (socketsThisTick++ === 0) process.nextTick(() => (socketsThisTick = 0));
  if (socketsThisTick <= RESERVE - KEPT_FOR_FILES) makeRoom(socketsThisTick, KEPT_FOR_FILES);
}

function makeRoomForAccept(): void {
  if (listeners > 0) makeRoom(1, KEPT_FROM_ACCEPTS);
}

/**
 * With no place free, libuv hangs up on callers and tells nobody. So one is kept free, until the result is called. Call
 * `refillReserve` after each accept.
 */
export function keepRoomForAccepts(): () => void {
  listeners++;
  refillLater();
  return () => {
    listeners--;
  };
}
