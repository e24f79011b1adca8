import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { isOutOfDescriptors } from '../core/disk.js';
import { nextTick, setTimeout } from '../util/real-time.js';

/*
 * A reserve of file descriptors, for when the application has used up all others. A spare descriptor is closed and its
 * slot reused within one synchronous step, so the application's JavaScript cannot take the slot in between.
 */

const RESERVE = 16;
/** Sockets may not use the last so many spares, so that a search for peers cannot starve the log. */
const KEPT_FOR_FILES = 8;
/** Accepts may not use the last so many spares. A slot that is freed for an accept may go to the application instead. */
const KEPT_FROM_ACCEPTS = 12;
const REFILL_INTERVAL_MS = 1000;

const spares: number[] = [];
let wanted = 0;
let socketsThisTick = 0;
let listeners = 0;
let refilling: NodeJS.Timeout | undefined;

/** Opens as many spare descriptors as possible, up to `count`. */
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

/** Call this straight after closing a descriptor. It costs nothing while the reserve is full. */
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

/** How many descriptors would have to be closed before `count` can be opened. */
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

/** Runs a synchronous step that opens one file at a time, or `count`, and may keep it. */
export function withSpareDescriptor<T>(step: (hasRoom: boolean) => T, count = 1): T {
  const hasRoom = makeRoom(count, 0);
  try {
    return step(hasRoom);
  } finally {
    refillReserve();
  }
}

/** Call this just before creating a socket. Node opens the socket's descriptor by the next tick. */
export function makeRoomForSocket(): void {
  if (socketsThisTick++ === 0) nextTick(() => (socketsThisTick = 0));
  if (socketsThisTick <= RESERVE - KEPT_FOR_FILES) makeRoom(socketsThisTick, KEPT_FOR_FILES);
}

function makeRoomForAccept(): void {
  if (listeners > 0) makeRoom(1, KEPT_FROM_ACCEPTS);
}

/**
 * With no descriptor free, libuv closes incoming connections and reports nothing. So this keeps one slot free, until
 * the returned function is called. Call `refillReserve` after each accept.
 */
export function keepRoomForAccepts(): () => void {
  listeners++;
  refillLater();
  return () => {
    listeners--;
  };
}
