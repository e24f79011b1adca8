import { decodeStored } from '../../lib/consensus/history.js';
import { invariant, type ErrorCode } from '../../lib/core/errors.js';
import type { MachineFactories } from '../../lib/core/replication.js';
import type { VariantOf } from '../../lib/core/schema.js';
import { variantCodec } from '../../lib/wire/codec.js';
import { asMachineFailure, Machines } from './machines.js';
import { isRefusal, Session, Sessions, type Outcome } from './sessions.js';

/* A snapshot is a series of items. Each chunk is a flag (u8: more of this item follows) and part of an item. */

const items = {
  /** `before`: the number of the command before the first kept outcome. Its outcomes follow it. */
  session: { id: 'long', nonce: 'string', before: 'long' },
  null: {},
  boolean: { value: 'boolean' },
  number: { value: 'double' },
  string: { value: 'string' },
  bytes: { value: 'bytes' },
  refusal: { code: 'string', message: 'string' },
  /** Its own chunks follow it. */
  machine: { name: 'string' },
  chunk: { value: 'bytes' },
} as const;

type Item = VariantOf<typeof items>;

const codec = variantCodec(items);
const MORE = Buffer.of(1);
const LAST = Buffer.of(0);

/** Whatever a machine yields, storage and network see only pieces of this size. */
const PART_BYTES = 2 ** 19;

export interface State {
  readonly sessions: Sessions;
  readonly machines: Machines;
}

export const emptyState = (factories: MachineFactories): State => ({
  sessions: new Sessions(),
  machines: new Machines(factories),
});

function itemOf(value: Outcome): Item {
  if (isRefusal(value)) return { type: 'refusal', ...value };
  if (typeof value === 'boolean') return { type: 'boolean', value };
  if (typeof value === 'number') return { type: 'number', value };
  if (typeof value === 'string') return { type: 'string', value };
  return value ? { type: 'bytes', value } : { type: 'null' };
}

function* itemsOf({ sessions, machines }: State): Iterable<Item> {
  for (const { id, nonce, last, outcomes } of sessions) {
    yield { type: 'session', id, nonce, before: last - outcomes.length };
    for (const outcome of outcomes) yield itemOf(outcome);
  }
  for (const [name, machine] of machines.used) {
    yield { type: 'machine', name };
    const chunks = asMachineFailure(name, 'snapshot', () => machine.snapshot()[Symbol.iterator]());
    for (let next; !(next = asMachineFailure(name, 'snapshot', () => chunks.next())).done;) {
      yield { type: 'chunk', value: next.value };
    }
  }
}

export function* snapshotOf(state: State): Iterator<Buffer> {
  for (const item of itemsOf(state)) {
    const bytes = codec.encode(item);
    for (let end = PART_BYTES; end - PART_BYTES < bytes.length; end += PART_BYTES) {
      yield Buffer.concat([end < bytes.length ? MORE : LAST, bytes.subarray(end - PART_BYTES, end)]);
    }
  }
}

/** Builds a new state from a snapshot's chunks. */
export class Restorer {
  readonly state: State;
  #parts: Buffer[] = [];
  #session: Session | undefined;
  #machine: string | undefined;

  constructor(factories: MachineFactories) {
    this.state = emptyState(factories);
  }

  add(chunk: Buffer): void {
    this.#parts.push(chunk.subarray(1));
    if (chunk[0] === MORE[0]) return;
    const bytes = Buffer.concat(this.#parts);
    this.#parts = [];
    this.#take(decodeStored(codec, bytes, 'An item of the snapshot'));
  }

  #take(item: Item): void {
    const { sessions, machines } = this.state;
    if (item.type === 'session') {
      this.#session = sessions.add(new Session(item.id, item.nonce));
      this.#session.last = item.before;
    } else if (item.type === 'machine') {
      machines.forWriting((this.#machine = item.name));
    } else if (item.type === 'chunk') {
      invariant(this.#machine !== undefined, 'A chunk of the snapshot belongs to no machine.');
      const machine = machines.forWriting(this.#machine);
      asMachineFailure(this.#machine, 'restore', () => machine.restore(item.value));
    } else {
      invariant(this.#session, 'An outcome in the snapshot belongs to no session.');
      if (item.type === 'refusal')
        this.#session.record({ code: item.code as ErrorCode, message: item.message });
      else this.#session.record(item.type === 'null' ? null : item.value);
    }
  }
}
