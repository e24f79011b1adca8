import { createHash } from 'node:crypto';
import { Rpc } from '../blocks/rpc/rpc.js';
import { QuorateError } from '../core/errors.js';
import type { Result } from '../core/machine.js';
import type { Capacity, Update } from './client-table.js';
import { failure, success } from './entry.js';
import type { Methods } from './methods.js';
import {
  answerTo,
  isFinal,
  objectLimits,
  refusal,
  unable,
  UNKNOWN,
  type Answer,
  type Invocation,
} from './protocol.js';
import type { Replica } from './replica.js';

export const COMMIT_TIMEOUT_MS = 5000;
/** Each change of leader uses up one try, and so does each outcome that is dropped because another update came first. */
const MAX_TRIES = 5;

export const NO_MAJORITY = unable('This replica is not in touch with a majority. Try another.');

export const aheadOf = (what: string, given: number, actual: number): Answer =>
  refusal(
    'HANDLE_AHEAD',
    `The ${what} ${given} is ahead of the service, which is at ${actual}. Ask $handle for this client's handle and version.`,
  );

const digestOf = (text: string): string => createHash('sha256').update(text).digest('base64').slice(0, 22);

/** An update on its way to the leader. `params` is the JSON text that the fingerprint was made from. */
interface Job {
  readonly update: Update;
  readonly method: string;
  readonly params: string;
}

function jobOf({ clientId, objId, handle, attempt, since, instance, method, params }: Invocation): Job {
  const text = JSON.stringify(params);
  const fingerprint = digestOf(JSON.stringify([attempt, instance, method]) + text);
  return { update: { clientId, objId, handle, attempt, fingerprint, since }, method, params: text };
}

/** Gets each update to the leader, and runs it there: one at a time for each object. */
export class Updates {
  readonly #rpc: Rpc<{ run(job: Job): Promise<Answer> }>;
  /** The last update in each object's queue. */
  readonly #queues = new Map<string, Promise<unknown>>();
  readonly #waiting = { count: 0, bytes: 0 };
  #makingRoom: Promise<Result | undefined> | undefined;

  constructor(
    private readonly replica: Replica,
    private readonly methods: Methods,
    private readonly capacity: () => Capacity,
    private readonly methodTimeoutMs: number,
  ) {
    const run = (job: Job): Promise<Answer> => this.#counted(job, () => this.#enqueue(job));
    this.#rpc = new Rpc(replica.channel, `quorate.objects.${replica.service}`, { run });
  }

  perform(invocation: Invocation): Promise<Answer> {
    const job = jobOf(invocation);
    return this.#counted(job, () => this.#route(job));
  }

  close(): void {
    this.#rpc.close();
  }

  async #counted({ params }: Job, work: () => Promise<Answer>): Promise<Answer> {
    const waiting = this.#waiting;
    if (waiting.count >= objectLimits.waitingUpdates || waiting.bytes >= objectLimits.waitingBytes)
      return unable(`${waiting.count} updates already wait here. Try again later.`);
    waiting.count++;
    waiting.bytes += params.length;
    try {
      return await work();
    } finally {
      waiting.count--;
      waiting.bytes -= params.length;
    }
  }

  async #route(job: Job): Promise<Answer> {
    const { replica } = this;
    let answer = NO_MAJORITY;
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const status = replica.state.table.classify(job.update);
      if (typeof status !== 'string') return status;
      if (!replica.isServing && !(await replica.ensureServing())) break;
      const { signal } = replica.untilLeaderChange;
      const latest = await this.#atLeader(job, signal);
      if (isFinal(latest)) return latest;
      // Once the update may have run, the answer must stay UNKNOWN, because UNABLE promises that nothing was done.
      if (answer.status !== 'UNKNOWN') answer = latest;
      if (!signal.aborted) break;
    }
    return answer;
  }

  /**
   * Running at the leader only avoids conflicts. So if the leader does not host this service, this replica runs the
   * update.
   */
  async #atLeader(job: Job, signal: AbortSignal): Promise<Answer> {
    const { channel, leader } = this.replica;
    const member =
      leader === channel.name ? undefined : channel.view?.members.find(({ name }) => name === leader);
    if (!member) return this.#enqueue(job);
    try {
      return await this.#rpc.call(member, 'run', [job], {
        signal,
        timeout: this.methodTimeoutMs + COMMIT_TIMEOUT_MS,
      });
    } catch (error) {
      return error instanceof QuorateError && error.code === 'UNKNOWN_METHOD' ? this.#enqueue(job) : UNKNOWN;
    }
  }

  #enqueue(job: Job): Promise<Answer> {
    // In a rolling upgrade, the replica that was asked may be newer than its leader.
    if (this.methods.kindOf(job.method) !== 'update')
      return Promise.resolve(unable(`The leader has no update "${job.method}" yet.`));
    const { objId } = job.update;
    const turn = this.#queues.get(objId)?.then(() => this.#run(job)) ?? this.#run(job);
    const end = turn.finally(() => this.#queues.get(objId) === end && this.#queues.delete(objId));
    this.#queues.set(objId, end);
    return end;
  }

  /** A duplicate that waited behind its original finds the stored reply. */
  async #run(job: Job): Promise<Answer> {
    const { replica } = this;
    const { update } = job;
    for (let tries = 0, isCaughtUp = false; ; tries++) {
      const { table } = replica.state;
      const status = table.classify(update);
      if (typeof status !== 'string') return status;
      if (tries > MAX_TRIES) return unable('Other replicas keep changing this object first. Try again.');
      if (status === 'gap' && isCaughtUp)
        return update.since > table.revision
          ? aheadOf('since', update.since, table.revision)
          : aheadOf('handle', update.handle, table.repliesOf(update.clientId, update.objId).handle);
      if (status === 'gap' || !replica.isServing) {
        isCaughtUp = await (status === 'gap' ? replica.catchUp() : replica.ensureServing());
        if (!isCaughtUp) return NO_MAJORITY;
        // Only `catchUp` proves that a gap is the client's mistake. `ensureServing` may not have asked the leader.
        isCaughtUp = status === 'gap';
        continue;
      }
      const capacity = this.capacity();
      const whyFull = table.whyFull(update.clientId, update.objId, capacity);
      const answer = await (whyFull
        ? this.#makeRoom(update, capacity, whyFull)
        : this.#execute(job, capacity));
      if (answer) return answer;
    }
  }

  /** Undefined if the update should be tried again. */
  async #makeRoom(
    { clientId, objId, since }: Update,
    capacity: Capacity,
    whyFull: string,
  ): Promise<Answer | undefined> {
    const { replica } = this;
    const full = (cure: string): Answer => refusal('TABLE_FULL', `${whyFull} ${cure}`);
    // Forgetting would not let this request in, and would shut out other clients that send no `since`.
    if (since === 0) return full('Or send "since" from $handle, so that old replies can be forgotten.');
    // Updates share one command, since it may have to look at every client.
    const hasForgotten = await (this.#makingRoom ??= replica
      .submit({ type: 'makeRoom', service: replica.service, capacity }, { timeout: COMMIT_TIMEOUT_MS })
      .catch(() => undefined)
      .finally(() => (this.#makingRoom = undefined)));
    if (hasForgotten === undefined) return NO_MAJORITY;
    if (hasForgotten || !replica.state.table.whyFull(clientId, objId, capacity)) return undefined;
    return full('Or try again later: all are from the last minute, and too recent to be forgotten.');
  }

  /** Runs the method and commits its outcome. Undefined if the machine dropped the outcome, as when it is out of date. */
  async #execute({ update, method, params }: Job, capacity: Capacity): Promise<Answer | undefined> {
    const { replica } = this;
    const base = replica.state.objects.get(update.objId);
    const execution = await this.methods.run(
      method,
      update.objId,
      JSON.parse(params) as unknown[],
      base?.json,
    );
    const common = { service: replica.service, update, baseVersion: base?.version ?? 0, capacity };
    const command =
      'problem' in execution
        ? ({ type: 'failed', ...common, ...execution.problem } as const)
        : ({ type: 'succeeded', ...common, json: execution.json, result: execution.result ?? null } as const);
    const answerOf = (result: Result): Answer | undefined => {
      if (typeof result !== 'number') return undefined;
      return command.type === 'failed'
        ? failure(command, update.handle, result)
        : success({ result: command.result, handle: update.handle + 1, version: result });
    };
    return replica.submit(command, { timeout: COMMIT_TIMEOUT_MS }).then(answerOf, answerTo);
  }
}
