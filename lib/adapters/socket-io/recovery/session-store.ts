import { compact, expand, type CompactBytes } from '../../../util/compact-bytes.js';
import type { Claim, SavedSession } from '../protocol/messages.js';

/** One member's copy of a session. With no `session`, it says that all lower versions have been claimed. */
export interface SessionCopy {
  readonly version: number;
  readonly session?: Uint8Array;
}

interface Entry {
  version: number;
  bytes: CompactBytes | undefined;
  readonly cost: number;
  readonly expiresAt: number;
}

const ENTRY_BYTES = 256;

const keyOf = (nsp: string, pid: string): string => JSON.stringify([nsp, pid]);

/** The sessions of the disconnected clients of all members, oldest first. */
export class SessionStore {
  readonly #entries = new Map<string, Entry>();
  #bytes = 0;
  #maxBytes = 0;

  /** Until the first call, the store keeps nothing. */
  retain(maxBytes: number): void {
    this.#maxBytes = Math.max(this.#maxBytes, maxBytes);
  }

  put({ nsp, pid, version, ttl, session }: SavedSession): void {
    const key = keyOf(nsp, pid);
    const cost = ENTRY_BYTES + key.length + session.length;
    const earlier = this.#entries.get(key);
    if (earlier && earlier.version > version) return;
    if (earlier) this.#delete(key, earlier);
    if (cost > this.#maxBytes) return;
    const now = performance.now();
    this.#entries.set(key, { version, bytes: compact(session), cost, expiresAt: now + ttl });
    this.#bytes += cost;
    if (this.#bytes > this.#maxBytes) this.trim(now, 0.9 * this.#maxBytes);
  }

  /** Leaves a tombstone, which overrules a copy that reaches another member only after the claim. */
  claim({ nsp, pid }: Claim): SessionCopy | undefined {
    const entry = this.#entries.get(keyOf(nsp, pid));
    if (!entry || entry.expiresAt < performance.now()) return undefined;
    const { version, bytes } = entry;
    if (bytes === undefined) return { version };
    entry.bytes = undefined;
    entry.version++;
    return { version, session: expand(bytes) };
  }

  trim(now: number, maxBytes = this.#maxBytes): void {
    for (const [key, entry] of this.#entries) {
      if (this.#bytes <= maxBytes && entry.expiresAt >= now) return;
      this.#delete(key, entry);
    }
  }

  #delete(key: string, { cost }: Entry): void {
    this.#entries.delete(key);
    this.#bytes -= cost;
  }
}
