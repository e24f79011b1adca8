import type { Member } from '../../core/member.js';
import type { View } from '../../core/view.js';

/** Which of the other members of the view have an adapter. */
export class Roster {
  #others: readonly Member[] = [];
  /** A member that is not in here has yet to tell. */
  readonly #hasAdapter = new Map<string, boolean>();

  /** The members whose answers a request waits for. Silence is not absence, so the unknown ones count. */
  get peers(): Member[] {
    return this.#others.filter(({ id }) => this.#hasAdapter.get(id) ?? true);
  }

  get unknown(): Member[] {
    return this.#others.filter(({ id }) => !this.#hasAdapter.has(id));
  }

  /** Returns the ids of the members that have left, or that were cut off for a while. */
  install({ members, together }: View, self: Member): string[] {
    const stayed = new Set(together.map(({ id }) => id));
    const lost = this.#others.map(({ id }) => id).filter((id) => !stayed.has(id));
    for (const id of lost) this.#hasAdapter.delete(id);
    this.#others = members.filter(({ id }) => id !== self.id);
    return lost;
  }

  markPresent(id: string): void {
    this.#hasAdapter.set(id, true);
  }

  /** A member never loses its adapter, so this news is the older one if the two have crossed. */
  markAbsent(id: string): void {
    if (this.unknown.some((member) => member.id === id)) this.#hasAdapter.set(id, false);
  }
}
