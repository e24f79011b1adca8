import { snapshotBy } from '../../../blocks/store/capture.js';
import { refuseArgument } from '../../../core/arguments.js';
import type { Capture, Machine, MachineContext, Result } from '../../../core/machine.js';
import { addingCommands } from './adding.js';
import { administrationCommands } from './administration.js';
import { deduplicationCommands } from './deduplication.js';
import { editingCommands } from './editing.js';
import { JobQueue } from './job-queue.js';
import { processingCommands } from './processing.js';
import { queries } from './queries.js';
import { NEVER, Queues } from './queues.js';
import { Refusal } from './refusal.js';
import { removalCommands } from './removal.js';
import { Room } from './room.js';
import { schedulerCommands } from './schedulers.js';
import { capture, SnapshotReader } from './snapshot.js';
import { Step } from './step.js';

/** Their names and arguments are stored in the log. */
const commands = {
  ...addingCommands,
  ...processingCommands,
  ...editingCommands,
  ...removalCommands,
  ...deduplicationCommands,
  ...schedulerCommands,
  ...administrationCommands,
};

export type Commands = typeof commands;
export type Queries = typeof queries;

/** A command or a query, as JSON. `now` is the caller's clock. */
export type Request = [name: string, queueKey: string, now: number, argument: unknown];

type Handler = (on: unknown, argument: unknown) => unknown;

const handlersOf = (all: object): ReadonlyMap<string, Handler> => new Map(Object.entries(all));
const COMMANDS = handlersOf(commands);
const QUERIES = handlersOf(queries);

function parse(bytes: Buffer, handlers: ReadonlyMap<string, Handler>) {
  const [name, queueKey, now, argument] = JSON.parse(bytes.toString()) as Request;
  const handler = handlers.get(name) ?? refuseArgument(`The BullMQ block has no call "${name}".`);
  return { handler, queueKey, now, argument };
}

const encode = (value: unknown): Result => (value === undefined ? null : JSON.stringify(value));

/** All BullMQ queues of a cluster. A result is JSON, null for nothing, or the number of a `Reason`. */
export class JobsMachine implements Machine {
  readonly #queues = new Queues();
  #reader: SnapshotReader | undefined;

  get heldBytes(): number {
    return this.#queues.size.bytes;
  }

  apply(command: Buffer, context: MachineContext): Result {
    // It refers to a queue and a job, which would otherwise never be freed.
    this.#reader = undefined;
    const { handler, queueKey, now, argument } = parse(command, COMMANDS);
    const queue = this.#queues.open(queueKey);
    try {
      return encode(handler(new Step(this.#queues, queue, now, context), argument));
    } catch (error) {
      if (error instanceof Refusal) return error.reason;
      throw error;
    } finally {
      this.#queues.forgetIfBlank(queue);
    }
  }

  query(query: Buffer): Result {
    const { handler, queueKey, argument } = parse(query, QUERIES);
    const queues = this.#queues;
    const queue = queues.byKey.get(queueKey) ?? new JobQueue(queueKey, { bytes: 0, eventBytes: 0 });
    return encode(handler({ queues, queue }, argument));
  }

  dueAt(): number | undefined {
    const { claims, counters } = this.#queues;
    const dueAt = Math.min(claims.sorted.first?.score ?? NEVER, counters.sweepAt ?? NEVER);
    return dueAt === NEVER ? undefined : dueAt;
  }

  advance(context: MachineContext): void {
    const { claims } = this.#queues;
    for (let claim; (claim = claims.sorted.first) && claim.score <= context.expiryTime;)
      claims.delete(claim.id);
    new Room(this.#queues, context).sweepIfDue();
  }

  sessionEnded({ session }: MachineContext): void {
    const { connections } = this.#queues;
    const [from, to] = [connections.sorted.countBelow(session), connections.sorted.countBelow(session + 1)];
    if (to > from) for (const { id } of connections.sorted.range(from, to - 1)) connections.delete(id);
  }

  capture(): Capture {
    return capture(this.#queues);
  }

  snapshot(): Iterable<Buffer> {
    return snapshotBy(this);
  }

  restore(chunk: Buffer): void {
    (this.#reader ??= new SnapshotReader(this.#queues)).read(chunk);
  }
}
