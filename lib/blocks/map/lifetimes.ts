import { Heap } from '../../core/heap.js';

/** Why an entry will end. A field is 0 where it does not apply. */
export interface Lifetime {
  readonly map: string;
  readonly key: string;
  readonly expiresAt: number;
  readonly session: number;
}

/** A total order, so that replicas agree on which entries go first, however their heaps were built. */
const endsBefore = (a: Lifetime, b: Lifetime): boolean =>
  a.expiresAt !== b.expiresAt ? a.expiresAt < b.expiresAt : a.map !== b.map ? a.map < b.map : a.key < b.key;

/** The entries, of all maps, that expire or end with a session. */
export class Lifetimes {
  readonly #byMap = new Map<string, Map<string, Lifetime>>();
  readonly #bySession = new Map<number, Set<Lifetime>>();
  /** It also holds lifetimes that have been replaced, until they come first or outnumber the rest. */
  #byExpiry = new Heap(endsBefore);
  #count = 0;

  get dueAt(): number {
    while (this.#byExpiry.first && !this.#isCurrent(this.#byExpiry.first)) this.#byExpiry.shift();
    return this.#byExpiry.first?.expiresAt ?? Infinity;
  }

  of(map: string, key: string): Lifetime | undefined {
    return this.#byMap.get(map)?.get(key);
  }

  ofSession(session: number): Lifetime[] {
    return [...(this.#bySession.get(session) ?? [])];
  }

  expiredBy(time: number): Lifetime | undefined {
    return this.dueAt <= time ? this.#byExpiry.first : undefined;
  }

  add(lifetime: Lifetime): void {
    const { map, key, expiresAt, session } = lifetime;
    if (expiresAt === 0 && session === 0) return;
    this.#byMap.set(map, (this.#byMap.get(map) ?? new Map<string, Lifetime>()).set(key, lifetime));
    this.#count++;
    if (session)
      this.#bySession.set(session, (this.#bySession.get(session) ?? new Set<Lifetime>()).add(lifetime));
    if (expiresAt) this.#byExpiry.push(lifetime);
    if (this.#byExpiry.length > 2 * this.#count + 1000) this.#rebuildHeap();
  }

  remove(map: string, key: string): void {
    const lifetime = this.of(map, key);
    if (!lifetime) return;
    this.#count--;
    const [ofMap, ofSession] = [this.#byMap.get(map), this.#bySession.get(lifetime.session)];
    if (ofMap?.delete(key) && ofMap.size === 0) this.#byMap.delete(map);
    if (ofSession?.delete(lifetime) && ofSession.size === 0) this.#bySession.delete(lifetime.session);
  }

  #isCurrent(lifetime: Lifetime): boolean {
    return this.of(lifetime.map, lifetime.key) === lifetime;
  }

  #rebuildHeap(): void {
    this.#byExpiry = new Heap(endsBefore);
    for (const ofMap of this.#byMap.values()) {
      for (const lifetime of ofMap.values()) if (lifetime.expiresAt) this.#byExpiry.push(lifetime);
    }
  }
}
