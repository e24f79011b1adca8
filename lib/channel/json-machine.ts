import { types } from 'node:util';
import type { Logger } from '../core/env.js';
import { messageOf, QuorateError } from '../core/errors.js';
import type { Digest, Machine, MachineContext, Result } from '../core/replication.js';
import { fromText, toJson, toText } from './json.js';
import { StateDigest } from './state-digest.js';
import type { StateMachine } from './state-machine.js';

/** A digest holds up the next command, so a larger state gets none. */
const MAX_DIGESTED_BYTES = 64 * 1024;

function resultOf(method: 'apply' | 'query', value: unknown): Result {
  try {
    return toText(`The result of ${method}`, value);
  } catch (error) {
    const hint = types.isPromise(value) ? ` ${method} cannot be async.` : '';
    const effect = method === 'apply' ? ' The command has taken effect, so do not repeat it.' : '';
    throw new QuorateError('BAD_RESULT', messageOf(error) + hint + effect);
  }
}

/** A copy, so that listeners get the event as it was, and cannot reach into the state. Only text is checksummed. */
type CopiedEvent = string | { readonly clone: unknown };

export const eventOf = (copied: unknown): unknown =>
  typeof copied === 'string' ? fromText(copied) : (copied as Exclude<CopiedEvent, string>).clone;

function chunksOf(machine: StateMachine, version: number): Iterable<unknown> {
  const state = machine.snapshot({ version });
  return types.isGeneratorObject(state) ? state : [state];
}

/** It throws for undefined. Otherwise a forgotten `return` would lose the state once the log is compacted. */
const chunkText = (chunk: unknown): string => toJson('The snapshot', chunk);

/**
 * Stands for the way in which this code saves its state. Code with another version, or another snapshot of a new
 * machine, may save the same state differently. Throws if a new machine cannot be saved.
 */
export function formatOf(sample: StateMachine, version: number): number {
  const digest = new StateDigest(true);
  digest.add(version);
  for (const chunk of chunksOf(sample, version)) digest.add(fromText(chunkText(chunk)));
  return digest.value;
}

/** A user's machine, in the form that REPLICA hosts. */
export class JsonMachine implements Machine {
  /** Set while `apply` runs. */
  #context: MachineContext | undefined;
  /** The most that the state is known to have had. Even asking a large one for its snapshot can take long. */
  #bytes = 0;

  constructor(
    private readonly name: string,
    private readonly machine: StateMachine,
    private readonly format: number,
    private readonly log: Logger,
  ) {}

  get version(): number | undefined {
    return this.machine.version;
  }

  upgrade(version: number): void {
    this.machine.upgrade?.({ version });
  }

  apply(command: Buffer, context: MachineContext): Result {
    // REPLICA reuses its context, and a user may keep theirs.
    const { position, time, session, version } = context;
    const own = { position, time, session, version, emit: this.#emit };
    this.#context = context;
    try {
      return resultOf('apply', this.machine.apply(fromText(command.toString()), own));
    } finally {
      this.#context = undefined;
    }
  }

  query(query: Buffer, version: number): Result {
    if (!this.machine.query) throw new Error('This machine has no query method.');
    return resultOf('query', this.machine.query(fromText(query.toString()), { version }));
  }

  *snapshot(version: number): Iterable<Buffer> {
    for (const chunk of chunksOf(this.machine, version)) yield Buffer.from(chunkText(chunk));
  }

  restore(chunk: Buffer, version: number): void {
    this.#bytes += chunk.length;
    this.machine.restore(fromText(chunk.toString()), { version });
  }

  digest(version: number): Digest | null {
    if (this.#bytes > MAX_DIGESTED_BYTES) return null;
    const digest = new StateDigest(false, MAX_DIGESTED_BYTES);
    try {
      for (const chunk of chunksOf(this.machine, version)) digest.add(chunk);
      return { format: this.format, value: digest.value };
    } catch {
      // A state that cannot be saved is reported at its next snapshot.
      this.#bytes = digest.bytes;
      return null;
    }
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
      // Its caller was told of a rejection, and snapshots hold the state that this throw left.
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
