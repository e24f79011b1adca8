import { Buffer } from 'node:buffer';
import { decodeStored } from '../../../lib/consensus/index.js';
import type { StateSnapshot } from '../../../lib/core/services/consensus.js';
import { invariant, messageOf, type ErrorCode } from '../../../lib/core/errors.js';
import type { Capture, MachineFactories } from '../../../lib/core/machine.js';
import { nullable, type VariantOf } from '../../../lib/core/schema.js';
import { variantCodec } from '../../../lib/wire/codec.js';
import { checkpointSchema } from './checkpoint.js';
import { declaredOf, declaredSchema, format1DeclaredSchema } from './declarations.js';
import {
  asMachineFailure,
  iterateMachine,
  measurementSchema,
  type HostedMachine,
  type NamedMeasurement,
} from './machines.js';
import { capacitySchema } from './member-limits.js';
import { isRefusal, type Outcome } from './outcome.js';
import { Session, sessionSettingsSchema } from './sessions.js';
import { emptyState, type State } from './state.js';

/* A snapshot is a series of items. Each chunk is a flag (u8: more of this item follows) and part of an item. */

const items = {
  checksum: { value: 'int' },
  format1Declared: { member: 'string', machines: format1DeclaredSchema },
  /** `before` is the sequence number before the first kept outcome. The session's outcomes follow this item. */
  session: { id: 'long', settings: sessionSettingsSchema, before: 'long' },
  /** An idempotency key. Its outcome follows this item. */
  keyed: { id: 'string', expiresAt: 'long', fingerprint: 'long' },
  null: {},
  boolean: { value: 'boolean' },
  number: { value: 'double' },
  string: { value: 'string' },
  bytes: { value: 'bytes' },
  refusal: { code: 'string', message: 'string' },
  /** In format 1, the machine's chunks follow this item. */
  machine: { name: 'string', version: 'int' },
  chunk: { value: 'bytes' },
  checkpoints: { changedAt: 'long', fullAt: 'long', recordedAt: 'long', pending: nullable(checkpointSchema) },
  /** Belongs to the preceding `machine` item. */
  machineChecksum: { value: 'int' },
  progress: { lastCommandIndex: 'long', correctedMs: 'long' },
  declared: { member: 'string', machines: declaredSchema },
  /** The chunks of the named machine follow this item. */
  contents: { name: 'string' },
  limit: { member: 'string', capacity: capacitySchema, site: 'string' },
  /** Belongs to the preceding `machine` item. */
  machineSize: { commandBytes: 'long', measured: measurementSchema },
} as const;

type Item = VariantOf<typeof items>;

const codec = variantCodec(items);
const MORE = Buffer.of(1);
const LAST = Buffer.of(0);

/** However large a machine's chunk is, storage and network see only parts of at most this size. */
const PART_BYTES = 2 ** 19;

const FAILURE_LENGTH = 400;

function itemOf(value: Outcome): Item {
  if (isRefusal(value)) return { type: 'refusal', ...value };
  if (typeof value === 'boolean') return { type: 'boolean', value };
  if (typeof value === 'number') return { type: 'number', value };
  if (typeof value === 'string') return { type: 'string', value };
  return value ? { type: 'bytes', value } : { type: 'null' };
}

function* chunksOf(items: Iterable<Item>): Iterable<Buffer> {
  for (const item of items) {
    const bytes = codec.encode(item);
    for (let end = PART_BYTES; end - PART_BYTES < bytes.length; end += PART_BYTES) {
      yield Buffer.concat([end < bytes.length ? MORE : LAST, bytes.subarray(end - PART_BYTES, end)]);
    }
  }
}

/** The small parts of the state. Machines are listed in the order of their first use, which is part of the state. */
function* summaryOf(state: State): Iterable<Item> {
  yield { type: 'checksum', value: state.checksum };
  yield { type: 'progress', lastCommandIndex: state.lastCommandIndex, correctedMs: state.correctedMs };
  yield { type: 'checkpoints', ...state.checkpoints };
  for (const [member, declared] of state.declarations.byMember)
    yield { type: 'declared', member, machines: declared };
  for (const limit of state.limits) yield { type: 'limit', ...limit };
  for (const { name, version, checksum, commandBytes, measured } of state.machines.used.values()) {
    yield { type: 'machine', name, version };
    yield { type: 'machineChecksum', value: checksum };
    yield { type: 'machineSize', commandBytes, measured };
  }
}

function* contentsOf(
  name: string,
  read: () => Iterable<Buffer>,
  seen?: (chunk: Buffer) => void,
): Iterable<Item> {
  yield { type: 'contents', name };
  for (const chunk of iterateMachine(name, 'snapshot', read)) {
    seen?.(chunk);
    yield { type: 'chunk', value: chunk };
  }
}

/**
 * Undefined if the machine must be read live, while commands wait. A metered machine is read live, so that its size
 * belongs to one index. So is a user's machine whose `capture` throws: its `snapshot` then either works, or reports the
 * failure.
 */
function captureOf({ machine, version, isUserMachine, isMetered }: HostedMachine): Capture | undefined {
  try {
    return isMetered ? undefined : machine.capture?.(version);
  } catch (error) {
    if (isUserMachine) return undefined;
    throw error;
  }
}

/**
 * A snapshot that is being written. Machines with a `capture` are captured at once. The other machines are read first,
 * because commands wait for them.
 */
export class Snapshot implements StateSnapshot {
  readonly chunks: Iterator<Buffer>;
  readsLiveState: boolean;
  readonly #live: HostedMachine[] = [];
  readonly #captures = new Map<string, Capture>();
  readonly #sessions;
  readonly #keyed;
  #isReleased = false;

  /** `measured` gets the sizes of the metered machines, once those have been read. */
  constructor(
    state: State,
    private readonly measured?: (machines: NamedMeasurement[]) => void,
  ) {
    for (const hosted of state.machines.used.values()) {
      const capture = captureOf(hosted);
      if (capture) this.#captures.set(hosted.name, capture);
      else this.#live.push(hosted);
    }
    this.readsLiveState = this.#live.length > 0;
    this.#sessions = Array.from(state.sessions, ({ id, settings, outcomes }) => ({
      id,
      settings,
      ...outcomes.capture(),
    }));
    this.#keyed = state.keyed.capture();
    this.chunks = chunksOf(this.#items([...summaryOf(state)]))[Symbol.iterator]();
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.readsLiveState = false;
    try {
      this.chunks.return?.();
    } catch {
      // The error is from the `finally` of a user's generator, and this snapshot has been given up anyway.
    }
    this.#keyed.release();
    for (const session of this.#sessions) session.release();
    for (const capture of this.#captures.values()) capture.release();
  }

  /** A machine that fails does not keep the others from being measured. */
  *#liveItems(): Iterable<Item> {
    const sizes: NamedMeasurement[] = [];
    const errors: unknown[] = [];
    for (const { name, machine, version, isMetered, commandBytes, measured } of this.#live) {
      let bytes = 0;
      let longest = 0;
      // While a chunk is saved or restored, its text and a copy of its values are on the heap too.
      let transientBytes = 0;
      const measure = (chunk: Buffer): void => {
        const { parsed, text } = machine.bytesOf?.(chunk) ?? { parsed: chunk.length, text: 0 };
        bytes += parsed;
        transientBytes = Math.max(transientBytes, parsed + text);
        longest = Math.max(longest, chunk.length);
      };
      try {
        yield* contentsOf(name, () => machine.snapshot(version), this.measured && measure);
        if (isMetered)
          sizes.push({ name, bytes: bytes + transientBytes, commandBytes, longest, failure: '' });
      } catch (error) {
        if (!this.measured || !isMetered || this.#isReleased) throw error;
        errors.push(error);
        sizes.push({ name, ...measured, failure: messageOf(error).slice(0, FAILURE_LENGTH) });
      }
    }
    if (sizes.length > 0) this.measured?.(sizes);
    if (errors.length > 0) throw errors[0];
  }

  *#items(summary: readonly Item[]): Iterable<Item> {
    yield* summary;
    yield* this.#liveItems();
    this.readsLiveState = false;
    for (const { id, settings, before, outcomes } of this.#sessions) {
      yield { type: 'session', id, settings, before };
      for (const outcome of outcomes) yield itemOf(outcome);
    }
    const keyed = this.#keyed;
    for (const { outcome, ...key } of keyed.outcomes)
      yield* [{ type: 'keyed', ...key }, itemOf(outcome)] as const;
    for (const [name, { chunks }] of this.#captures) yield* contentsOf(name, () => chunks);
  }
}

/** Builds a new state from a snapshot's chunks. */
export class Restorer {
  readonly #state: State;
  #hasProgress = false;
  #parts: Buffer[] = [];
  #takeOutcome: ((outcome: Outcome) => void) | undefined;
  #hosted: HostedMachine | undefined;

  /** `begun` gets each new machine before its first chunk. */
  constructor(
    factories: MachineFactories,
    private readonly begun: (hosted: HostedMachine) => void,
  ) {
    this.#state = emptyState(factories);
  }

  add(chunk: Buffer): void {
    this.#parts.push(chunk.subarray(1));
    if (chunk[0] === MORE[0]) return;
    const bytes = this.#parts.length === 1 ? chunk.subarray(1) : Buffer.concat(this.#parts);
    this.#parts = [];
    this.#take(decodeStored(codec, bytes, 'An item of the snapshot'));
  }

  /** `index` is that of the snapshot. */
  finish(index: number): State {
    // Format 1 does not say where its last command is.
    if (this.#state.machines.used.size > 0 && !this.#hasProgress) this.#state.lastCommandIndex = index;
    return this.#state;
  }

  #take(item: Item): void {
    const state = this.#state;
    switch (item.type) {
      case 'checksum':
        state.checksum = item.value;
        return;
      case 'progress':
        state.lastCommandIndex = item.lastCommandIndex;
        state.correctedMs = item.correctedMs;
        this.#hasProgress = true;
        return;
      case 'checkpoints':
        state.checkpoints = {
          changedAt: item.changedAt,
          fullAt: item.fullAt,
          recordedAt: item.recordedAt,
          pending: item.pending,
        };
        return;
      case 'machineChecksum':
        invariant(this.#hosted, 'A checksum in the snapshot belongs to no machine.');
        this.#hosted.checksum = item.value;
        return;
      case 'machineSize':
        invariant(this.#hosted, 'A size in the snapshot belongs to no machine.');
        this.#hosted.commandBytes = item.commandBytes;
        this.#hosted.measured = item.measured;
        return;
      case 'limit':
        return state.limits.set(item.member, item.capacity, item.site);
      case 'format1Declared':
      case 'declared':
        return void state.declarations.byMember.set(item.member, declaredOf(item.machines));
      case 'session': {
        const session = state.sessions.add(new Session(item.id, item.settings, item.before));
        this.#takeOutcome = (outcome) => void session.outcomes.record(outcome);
        return;
      }
      case 'keyed':
        this.#takeOutcome = (outcome) =>
          state.keyed.add({ id: item.id, expiresAt: item.expiresAt, fingerprint: item.fingerprint, outcome });
        return;
      case 'machine':
        this.#hosted = state.machines.use(item.name, item.version);
        return this.begun(this.#hosted);
      case 'contents':
        this.#hosted = state.machines.used.get(item.name);
        return;
      case 'chunk': {
        invariant(this.#hosted, 'A chunk of the snapshot belongs to no machine.');
        const { name, machine, version } = this.#hosted;
        this.#hosted.bytes += item.value.length;
        return asMachineFailure(name, 'restore', () => machine.restore(item.value, version));
      }
      default:
        invariant(this.#takeOutcome, 'An outcome in the snapshot belongs to nothing.');
        if (item.type === 'refusal')
          this.#takeOutcome({ code: item.code as ErrorCode, message: item.message });
        else this.#takeOutcome(item.type === 'null' ? null : item.value);
    }
  }
}
