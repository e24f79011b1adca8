import type { Replication } from '../core/services/replication.js';
import type { EventQueue } from '../util/event-queue.js';
import { Subjects } from '../util/subjects.js';

/** The second argument of a `'change'` listener. */
export interface ChangeDetails {
  /** The change was made before this member joined or restarted, and its copy is only catching up. */
  readonly replayed: boolean;
}

/** Gets a machine's note. Undefined means that something may have changed, and only a query can tell what. */
export type NoteListener = (note: string | undefined, details: ChangeDetails) => void;

interface Entry {
  readonly listener: NoteListener;
  isActive: boolean;
  /** A call with no note is queued, and stands for any that follow it. */
  isDue: boolean;
}

/** Passes what machines give to `context.notify` on to the listeners of one channel or client. */
export class Notifications {
  readonly #subjects = new Subjects<Entry>();

  constructor(
    private readonly replication: Pick<Replication, 'listen'>,
    private readonly events: EventQueue,
  ) {}

  /** Returns a function that stops listening. */
  listen(machine: string, subject: string, listener: NoteListener): () => void {
    const entry = { listener, isActive: true, isDue: false };
    if (this.#subjects.add(machine, subject, entry)) this.replication.listen?.(machine, subject, true);
    return () => {
      entry.isActive = false;
      if (this.#subjects.delete(machine, subject, entry)) this.replication.listen?.(machine, subject, false);
    };
  }

  notify(machine: string, subject: string, note: string | undefined, replayed: boolean): void {
    const entries = this.#subjects.of(machine, subject);
    if (entries) for (const entry of entries) this.#queue(entry, note, replayed);
  }

  notifyAll(replayed: boolean): void {
    for (const { machine, subject } of this.#subjects) this.notify(machine, subject, undefined, replayed);
  }

  #queue(entry: Entry, note: string | undefined, replayed: boolean): void {
    if (note === undefined && entry.isDue) return;
    entry.isDue = note === undefined;
    this.events.push(() => {
      if (note === undefined) entry.isDue = false;
      if (entry.isActive) entry.listener(note, { replayed });
    });
  }
}
