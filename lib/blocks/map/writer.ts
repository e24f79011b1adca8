import { isDeepStrictEqual } from 'node:util';
import { QuorateError } from '../../core/errors.js';
import type { MachineContext, Result } from '../../core/machine.js';
import { describeValue } from '../../core/names.js';
import { Span } from '../store/span.js';
import { MAX_TTL_MS } from './arguments.js';
import { changeOf } from './change.js';
import {
  CHECK_FAILED,
  PENALTIES,
  type ClearStep,
  type MapCommand,
  type Operation,
  type Update,
} from './command.js';
import { lifetimeOf, PERMANENT, revisionOf, valueOf, type Lifetime } from './entry.js';
import { ALL_MAPS } from './history.js';
import type { EntryId } from './index-key.js';
import { valueIn, type Maps } from './maps.js';
import { lifetimeFor, roomFor, type Put } from './room.js';
import { BYTES_PER_STEP, ENTRIES_PER_STEP } from './step.js';

type OperationOf<Type> = Extract<Operation, { type: Type }>;

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/;
const MAX_NUMBER_BYTES = 32;

function matches(current: Span | undefined, expected: Span | undefined, json: boolean): boolean {
  if (!current || !expected) return current === expected;
  if (current.equals(expected)) return true;
  return json && isDeepStrictEqual(JSON.parse(current.toString()), JSON.parse(expected.toString()));
}

/** A mass expiry takes several steps, so an entry may outlast its time. */
function isDue(entry: Span, context: MachineContext): boolean {
  const { expiresAt } = lifetimeOf(entry);
  return expiresAt !== 0 && expiresAt <= context.expiryTime;
}

function numberIn(map: string, key: string, value: Span): number {
  const text = value.length <= MAX_NUMBER_BYTES ? value.toString() : '';
  if (JSON_NUMBER.test(text)) return Number(text);
  throw new QuorateError(
    'BAD_ARGUMENT',
    `The entry ${describeValue(key)} of map "${map}" is not a number, so it cannot be incremented. Set it to a number, or delete it.`,
  );
}

function sumOf(map: string, { key, delta }: { key: string; delta: number }, entry: Span | undefined): number {
  const sum = (entry ? numberIn(map, key, valueOf(entry)) : 0) + delta;
  if (Math.abs(sum) <= Number.MAX_SAFE_INTEGER) return sum;
  throw new QuorateError(
    'OUT_OF_RANGE',
    `The entry ${describeValue(key)} of map "${map}" would leave the range of safe integers. It is unchanged.`,
  );
}

const expiring = ({ session, pinned }: Lifetime, ttlMs: number, context: MachineContext): Lifetime => ({
  expiresAt: ttlMs && context.expiryTime + ttlMs,
  session,
  pinned,
});

/** An entry that is due is deleted first, so that listeners and watches see it end. */
function putsOfNumber(key: Span, number: number, lifetime: Lifetime, replacesDue: boolean): Put[] {
  const put = { key, value: Span.of(JSON.stringify(number)), ttlMs: 0, ephemeral: false, lifetime };
  return replacesDue ? [{ ...put, value: undefined }, put] : [put];
}

/** Applies commands to the maps, and tells listeners and watches. A command that throws has changed no entry. */
export class Writer {
  constructor(private readonly maps: Maps) {}

  apply(command: MapCommand, context: MachineContext): Result {
    this.#enter(context, !context.isFormat1);
    if (!('operation' in command)) return this.#update(command, context);
    const { map, operation } = command;
    switch (operation.type) {
      case 'increment':
        return this.#increment(map, operation, context);
      case 'incrementWindow':
        return JSON.stringify(this.#incrementWindow(map, operation, context));
      case 'touch':
        return this.#touch(map, operation, context);
      case 'clear':
        return JSON.stringify(this.#clear(map, operation, context));
      case 'revision':
        return this.maps.history.revision;
    }
  }

  /** Deletes entries whose time or session has ended, until it has deleted `mostBytes`. */
  end(ids: readonly EntryId[], context: MachineContext, mostBytes = Infinity): void {
    // The entries that cause this do not tell their format, so revisions must not begin here.
    this.#enter(context, false);
    let bytes = 0;
    for (const { map, key } of ids) {
      if (bytes >= mostBytes) return;
      bytes += key.length + (this.maps.get(map, key)?.length ?? 0);
      this.#delete(map, key, context);
    }
  }

  #enter(context: MachineContext, mayBegin: boolean): void {
    const { history, stores } = this.maps;
    if (mayBegin || history.hasBegun) history.enter(context.foundedAt, stores.size > 0);
    if (history.takeWarning()) context.notify(ALL_MAPS);
  }

  #update({ map, json, checks, revisions, writes, maxBytes }: Update, context: MachineContext): number {
    for (const { key, value } of checks)
      if (!matches(valueIn(this.maps, map, key), value, json)) return CHECK_FAILED;
    for (const { key, revision } of revisions) {
      const entry = this.maps.get(map, key);
      if ((entry ? revisionOf(entry) : 0) !== revision) return CHECK_FAILED;
    }
    return this.#putAll(map, writes, maxBytes, context);
  }

  #increment(map: string, operation: OperationOf<'increment'>, context: MachineContext): number {
    const key = Span.of(operation.key);
    const stored = this.maps.get(map, key);
    const entry = stored && !isDue(stored, context) ? stored : undefined;
    const sum = sumOf(map, operation, entry);
    const lifetime = entry ? lifetimeOf(entry) : expiring(PERMANENT, operation.ttlMs, context);
    this.#putAll(map, putsOfNumber(key, sum, lifetime, stored !== entry), operation.maxBytes, context);
    return sum;
  }

  #incrementWindow(
    map: string,
    operation: OperationOf<'incrementWindow'>,
    context: MachineContext,
  ): [count: number, ttl: number] {
    const { delta, limit, ttlMs } = operation;
    const key = Span.of(operation.key);
    const stored = this.maps.get(map, key);
    const entry = stored && !isDue(stored, context) ? stored : undefined;
    if (!entry && delta <= 0) return [0, 0];
    const count = Math.max(0, sumOf(map, operation, entry));
    const penalty = delta > 0 && count > limit ? PENALTIES[operation.penalty] : undefined;
    const factor = penalty === 'double' ? 2 ** Math.ceil(count - limit - 1) : 1;
    let lifetime = entry ? lifetimeOf(entry) : PERMANENT;
    if (delta !== 0) {
      if (penalty || !lifetime.expiresAt)
        lifetime = expiring(lifetime, Math.min(ttlMs * factor, MAX_TTL_MS), context);
      this.#putAll(map, putsOfNumber(key, count, lifetime, stored !== entry), operation.maxBytes, context);
    }
    return [count, lifetime.expiresAt && lifetime.expiresAt - context.expiryTime];
  }

  #touch(map: string, operation: OperationOf<'touch'>, context: MachineContext): boolean {
    const key = Span.of(operation.key);
    const entry = this.maps.get(map, key);
    if (!entry) return false;
    if (isDue(entry, context)) return !this.#delete(map, key, context);
    const lifetime = expiring(lifetimeOf(entry), operation.ttlMs, context);
    const put = { key, value: valueOf(entry), ttlMs: 0, ephemeral: false, lifetime };
    this.#makeRoom(map, [put], operation.maxBytes, context);
    this.maps.renew(map, key, lifetime);
    return true;
  }

  #clear(map: string, { prefix, from, ...given }: OperationOf<'clear'>, context: MachineContext): ClearStep {
    const upTo = given.upTo || this.maps.history.revision;
    let [seen, bytes, deleted] = [0, 0, 0];
    for (const [key, entry] of this.maps.stores.get(map)?.entries(from) ?? []) {
      if (!key.startsWith(prefix)) break;
      if (seen++ === ENTRIES_PER_STEP || bytes >= BYTES_PER_STEP) return { deleted, upTo, next: key };
      bytes += key.length + entry.length;
      if (revisionOf(entry) <= upTo && this.#delete(map, Span.of(key), context)) deleted++;
    }
    return { deleted, upTo, next: undefined };
  }

  /** Returns how many of the keys had an entry before. */
  #putAll(map: string, puts: readonly Put[], maxBytes: number, context: MachineContext): number {
    this.#makeRoom(map, puts, maxBytes, context);
    let existed = 0;
    for (const put of puts) {
      const { key, value } = put;
      if (
        value
          ? this.#set(map, key, value, lifetimeFor(put, context), maxBytes !== 0, context)
          : this.#delete(map, key, context)
      )
        existed++;
    }
    return existed;
  }

  #makeRoom(map: string, puts: readonly Put[], maxBytes: number, context: MachineContext): void {
    for (const key of roomFor(this.maps, map, puts, maxBytes, context)) this.#delete(map, key, context);
  }

  /** True if there was such an entry. */
  #set(
    map: string,
    key: Span,
    value: Span,
    lifetime: Lifetime,
    isBounded: boolean,
    context: MachineContext,
  ): boolean {
    const change = context.hasListeners && changeOf(map, key, valueIn(this.maps, map, key), value);
    const existed = this.maps.set(map, key, value, lifetime, isBounded);
    if (change) context.emit(change);
    context.notify(map);
    return existed;
  }

  /** True if there was such an entry. */
  #delete(map: string, key: Span, context: MachineContext): boolean {
    const change = context.hasListeners && changeOf(map, key, valueIn(this.maps, map, key), undefined);
    if (!this.maps.delete(map, key)) return false;
    if (change) context.emit(change);
    context.notify(map);
    return true;
  }
}
