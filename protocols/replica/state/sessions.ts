import type { ValueOf } from '../../../lib/core/schema.js';
import { OutcomeTable } from '../../../lib/util/deduplication.js';
import type { Outcome } from './outcome.js';

/** What a member asks for when it registers. It is in the log, so it is the same at every replica. */
export const sessionSettingsSchema = {
  nonce: 'string',
  member: 'string',
  timeoutMs: 'long',
  retentionMs: 'long',
} as const;
type SessionSettings = ValueOf<typeof sessionSettingsSchema>;

const CLIENT_MARK = 'client:';

/** A nonce says whether its session is a client's. Such a session has no say in the machines or the size of the state. */
export const clientNonce = (id: string): string => CLIENT_MARK + id;
export const isClientNonce = (nonce: string): boolean => nonce.startsWith(CLIENT_MARK);

/** One channel's session, as every replica knows it. Its id is the log index of its registration. */
export class Session {
  /**
   * The channel numbers its commands, and never reuses a number. An outcome is kept until the channel says that it has
   * seen the outcome, because the channel may have to learn it from a snapshot.
   */
  readonly outcomes: OutcomeTable<Outcome>;

  constructor(
    readonly id: number,
    readonly settings: SessionSettings,
    lastSeq = 0,
  ) {
    this.outcomes = new OutcomeTable(lastSeq);
  }
}

/** The open sessions, in the order in which they were registered. */
export class Sessions {
  /** The sessions that are not clients'. */
  readonly ofMembers = new Set<Session>();
  readonly #byId = new Map<number, Session>();
  readonly #byNonce = new Map<string, Session>();

  constructor(sessions: Iterable<Session> = []) {
    for (const session of sessions) this.add(session);
  }

  get(id: number): Session | undefined {
    return this.#byId.get(id);
  }

  withNonce(nonce: string): Session | undefined {
    return this.#byNonce.get(nonce);
  }

  /** Applies the registration at this log index. False if it is a duplicate, whose session is open already. */
  register(index: number, settings: SessionSettings): boolean {
    if (this.#byNonce.has(settings.nonce)) return false;
    this.add(new Session(index, settings));
    return true;
  }

  /** Applies an `end` entry. Undefined if that session is not open. */
  end(id: number): Session | undefined {
    const session = this.#byId.get(id);
    if (!session) return undefined;
    this.ofMembers.delete(session);
    this.#byId.delete(id);
    this.#byNonce.delete(session.settings.nonce);
    return session;
  }

  add(session: Session): Session {
    if (!isClientNonce(session.settings.nonce)) this.ofMembers.add(session);
    this.#byId.set(session.id, session);
    this.#byNonce.set(session.settings.nonce, session);
    return session;
  }

  [Symbol.iterator](): Iterator<Session> {
    return this.#byId.values();
  }
}
