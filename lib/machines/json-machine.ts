import { Buffer } from 'node:buffer';
import { types } from 'node:util';
import type { Logger } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import type { ApplyContext, ChunkSize, Digest, Machine, MachineContext, Result } from '../core/machine.js';
import { heapBytesOf } from './json-size.js';
import { fromText, toJson, toText } from './json.js';
import { hashOfText, StateDigest, StateShape } from './state-digest.js';
import type { StateMachine } from './state-machine.js';

/** For a larger state, checking whether `restore` keeps the order of items would take too long. */
const MAX_CHECKED_BYTES = 4 * 2 ** 20;

/**
 * The prefix of a command that was submitted with `freesMemory`. The flag is stored in the log, so a replay sees the
 * same flag even if the code has changed.
 */
export const FREES_MEMORY = ' ';

/** The event by which a block's handle learns that a snapshot has replaced the machine. */
export const RESTORED = Symbol('restored');

function resultOf(method: 'apply' | 'query', value: unknown): Result {
  try {
    return toText(`The result of ${method}`, value);
  } catch (error) {
    const hint = types.isPromise(value) ? ` ${method} cannot be async.` : '';
    const effect = method === 'apply' ? ' The command has taken effect, so do not repeat it.' : '';
    throw new QuorateError('BAD_RESULT', messageOf(error) + hint + effect);
  }
}

/** Events are copied, so that listeners see them as emitted and cannot reach into the state. Only text is checksummed. */
type CopiedEvent = string | { readonly clone: unknown };

export const eventOf = (copied: unknown): unknown =>
  typeof copied === 'string' ? fromText(copied) : (copied as Exclude<CopiedEvent, string>).clone;

function chunksOf(machine: StateMachine, version: number): Iterable<unknown> {
  const state = machine.snapshot({ version });
  return types.isGeneratorObject(state) ? state : [state];
}

/** Throws for undefined. Otherwise a forgotten `return` in `snapshot` would lose the state once the log is compacted. */
const chunkText = (chunk: unknown): string => toJson('The snapshot', chunk);

/**
 * A digest may fail silently. The state is either too large to digest, or cannot be saved, which its next snapshot
 * reports.
 */
function succeeds(action: () => unknown): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

/** What can be told about a machine's code before it runs. */
export interface Code {
  readonly shape: StateShape;
  readonly fingerprint: number;
}

const hashOfSource = (source: unknown): number =>
  typeof source === 'function' ? hashOfText(Function.prototype.toString.call(source).replace(/\s/g, '')) : 0;

/** Hashes the source of the factory, and of the machine's functions and classes. Code that they refer to is not covered. */
function fingerprintOf(create: () => StateMachine, sample: StateMachine): number {
  let sum = hashOfSource(create);
  for (let level: unknown = sample; level; level = Object.getPrototypeOf(level)) {
    // Stop at Object.prototype, of whichever realm. Its source belongs to Node.
    if (level !== sample && !Object.getPrototypeOf(level)) break;
    for (const { value } of Object.values(Object.getOwnPropertyDescriptors(level)))
      sum = (sum + hashOfSource(value)) | 0;
  }
  return sum;
}

/** Throws if a new machine cannot be saved. */
export function codeOf(create: () => StateMachine, sample: StateMachine, version: number): Code {
  for (const chunk of chunksOf(sample, version)) chunkText(chunk);
  const orderedBy = hashOfSource(Reflect.get(sample, 'snapshot'));
  const shape = new StateShape(() => chunksOf(sample, version), version, orderedBy);
  return { shape, fingerprint: fingerprintOf(create, sample) };
}

/** Adapts a user's JSON machine to the `Machine` interface that REPLICA hosts. */
export class JsonMachine implements Machine {
  /** Set while the machine may emit. */
  #context: MachineContext | undefined;
  /** The digest of the chunks that `restore` was given. It is kept until the state is first changed or digested. */
  #restored: { readonly digest: StateDigest; readonly version: number } | undefined;
  /** Whether `restore` kept the order of the items in one part of the state. A machine is allowed to reorder them. */
  #keepsOrder: (place: number) => boolean = () => true;

  constructor(
    private readonly name: string,
    private readonly machine: StateMachine,
    private readonly code: Code,
    private readonly log: Logger,
  ) {}

  get version(): number | undefined {
    return this.machine.version;
  }

  get holdVersion(): number | undefined {
    return this.machine.holdVersion;
  }

  get fingerprint(): number {
    return this.code.fingerprint;
  }

  upgrade(version: number): void {
    this.#checkRestore();
    this.machine.upgrade?.({ version });
  }

  apply(command: Buffer, context: MachineContext): Result {
    const text = this.freesMemory(command)
      ? command.toString('utf8', FREES_MEMORY.length)
      : command.toString();
    return this.change(context, (own) => resultOf('apply', this.machine.apply(fromText(text), own)));
  }

  query(query: Buffer, version: number): Result {
    if (!this.machine.query) throw new Error('This machine has no query method.');
    return resultOf('query', this.machine.query(fromText(query.toString()), { version }));
  }

  *snapshot(version: number): Iterable<Buffer> {
    for (const chunk of chunksOf(this.machine, version)) yield Buffer.from(chunkText(chunk));
  }

  bytesOf(chunk: Buffer): ChunkSize {
    return heapBytesOf(chunk);
  }

  freesMemory(command: Buffer): boolean {
    return command[0] === FREES_MEMORY.charCodeAt(0);
  }

  restore(chunk: Buffer, version: number): void {
    const value = fromText(chunk.toString());
    this.#restored ??= { digest: new StateDigest(this.code.shape.fields, MAX_CHECKED_BYTES), version };
    const { digest } = this.#restored;
    if (digest.bytes <= MAX_CHECKED_BYTES) succeeds(() => digest.add(value));
    this.machine.restore(value, { version });
  }

  digest(version: number, maxBytes: number): { digests: Digest[]; bytes: number } {
    this.#checkRestore();
    const digest = new StateDigest(this.code.shape.fields, maxBytes);
    let digests: Digest[] = [];
    if (this.#read(digest, version))
      succeeds(() => (digests = this.code.shape.digestsOf(digest, this.#keepsOrder)));
    return { digests, bytes: digest.bytes };
  }

  /** Runs a step that may change the state and emit events. */
  protected change<T>(context: MachineContext, step: (own: ReturnType<this['contextFor']>) => T): T {
    this.#checkRestore();
    this.#context = context;
    try {
      return step(this.contextFor(context) as ReturnType<this['contextFor']>);
    } finally {
      this.#context = undefined;
    }
  }

  /** A copy, since REPLICA reuses its context and a user may keep theirs. */
  contextFor({ position, time, session, version }: MachineContext): ApplyContext {
    return { position, time, session, version, emit: this.#emit };
  }

  #read(digest: StateDigest, version: number): boolean {
    return succeeds(() => {
      for (const chunk of chunksOf(this.machine, version)) digest.add(chunk);
    });
  }

  #checkRestore(): void {
    if (!this.#restored) return;
    const { digest: given, version } = this.#restored;
    this.#restored = undefined;
    const own = new StateDigest(this.code.shape.fields, MAX_CHECKED_BYTES);
    const isRead = given.bytes <= MAX_CHECKED_BYTES && this.#read(own, version);
    this.#keepsOrder = (place) => isRead && own.parts[place]?.ordered === given.parts[place]?.ordered;
  }

  readonly #emit = (event: unknown): void => {
    const context = this.#context;
    if (!context) return this.#reportLost('emit was called after apply had returned. Call it inside apply.');
    const copied = this.#copy(event, context);
    if (copied !== undefined) context.emit(copied);
  };

  #copy(event: unknown, { isFormat1, isReplay, position }: MachineContext): CopiedEvent | undefined {
    try {
      return toText('The event', event);
    } catch (cause) {
      // In format 1, this throw rejected the command. A replay must throw too, to match callers and snapshots of that
      // time.
      if (isFormat1) throw new Error(messageOf(cause), { cause });
    }
    try {
      return isReplay ? undefined : { clone: structuredClone(event) };
    } catch (error) {
      const cure = 'Emit only what structuredClone can copy. The command itself has gone on.';
      this.#reportLost(`At log index ${position.index}: ${messageOf(error)} ${cure}`);
      return undefined;
    }
  }

  #reportLost(why: string): void {
    this.log.error({ machine: this.name }, `An event of machine "${this.name}" was not delivered. ${why}`);
  }
}
