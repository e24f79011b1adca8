import { Queue } from '../../../lib/util/queue.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import type { Result } from '../../../lib/core/machine.js';
import type { ValueOf } from '../../../lib/core/schema.js';

export type Outcome = Result | Refusal;

export const isRefusal = (outcome: Outcome): outcome is Refusal =>
  typeof outcome === 'object' && outcome !== null && !Buffer.isBuffer(outcome);

/** What a member asks for when it registers. Being in the log, it is the same at every replica. */
export const termsSchema = {
  nonce: 'string',
  member: 'string',
  timeoutMs: 'long',
  retentionMs: 'long',
} as const;

/** One channel's commands, as every replica knows them. Only number `last + 1` is ever applied. */
export class Session {
  last = 0;
  /** Of the latest commands. They are kept until the channel has seen them, which may be through a snapshot. */
  readonly outcomes = new Queue<Outcome>();

  constructor(
    readonly id: number,
    readonly terms: ValueOf<typeof termsSchema>,
  ) {}

  record(outcome: Outcome): void {
    this.last++;
    this.outcomes.push(outcome);
  }

  outcomeOf(seq: number): Outcome | undefined {
    return this.outcomes.at(seq - (this.last - this.outcomes.length) - 1);
  }

  forgetUpTo(seq: number): void {
    while (this.outcomes.length > Math.max(0, this.last - seq)) this.outcomes.shift();
  }
}

export class Sessions {
  readonly #byId = new Map<number, Session>();
  readonly #byNonce = new Map<string, Session>();

  get(id: number): Session | undefined {
    return this.#byId.get(id);
  }

  withNonce(nonce: string): Session | undefined {
    return this.#byNonce.get(nonce);
  }

  add(session: Session): Session {
    this.#byId.set(session.id, session);
    this.#byNonce.set(session.terms.nonce, session);
    return session;
  }

  delete({ id, terms }: Session): void {
    this.#byId.delete(id);
    this.#byNonce.delete(terms.nonce);
  }

  [Symbol.iterator](): Iterator<Session> {
    return this.#byId.values();
  }
}
