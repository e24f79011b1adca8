import { randomId } from '../../../lib/core/env.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { Member } from '../../../lib/core/member.js';
import type { Control } from '../../../lib/wire/handshake.js';
import type { Keys } from '../../../lib/wire/keys.js';
import { SALT_BYTES, Sealer, Unsealer, type KnownSender, type Unsealed } from '../../../lib/wire/seal.js';

const CHALLENGE_INTERVAL_MS = 50;
const MAX_HELD = 16;
/**
 * How often a sender marks its counter. Its proof accepts what it has sent since the mark before last, which is at most
 * three of these intervals ago.
 */
const RECENT_MS = 1000;

interface PendingChallenge {
  readonly nonce: string;
  askedAt: number;
  readonly held: { counter: number; deliver(): void }[];
}

/**
 * Encrypts datagrams, and rejects replays. A replay window alone would not protect a receiver that has restarted. So a
 * new sender must first echo a nonce, and say from which counter on its datagrams are recent.
 */
export class UdpSeal {
  readonly #unsealer: Unsealer;
  readonly #sealer: Sealer;
  /** For each sender, the pending challenge or, once that is answered, the highest counter that is too old. */
  readonly #senders = new WeakMap<KnownSender, PendingChallenge | number>();
  #mark = { at: -Infinity, counter: 0, previous: 0 };

  constructor(
    private readonly stack: StackBase,
    keys: readonly Keys[],
    private readonly sendControl: (member: Member, control: Control) => void,
  ) {
    this.#sealer = new Sealer(keys[0] as Keys, stack.env.random.bytes(SALT_BYTES));
    this.#unsealer = new Unsealer(keys);
  }

  seal(frame: readonly Buffer[]): Buffer[] {
    this.#advanceMark();
    return this.#sealer.seal(frame);
  }

  /** Undefined for what is not authentic, and for our own multicasts, which come back. */
  unseal(datagram: Buffer, fromIp: string): Unsealed | undefined {
    if (this.#sealer.hasSealed(datagram)) return undefined;
    const unsealed = this.#unsealer.unseal(datagram);
    if (typeof unsealed !== 'string') return unsealed;
    this.stack.drop(`a datagram from ${fromIp} that ${unsealed}`);
    return undefined;
  }

  /** Calls `deliver` if the datagram is new, at once or when its sender has been proven. */
  admit({ origin, counter }: Unsealed, sender: Member, deliver: () => void): void {
    if (!origin.admit(counter)) return this.#dropReplay(sender);
    const state = this.#senders.get(origin) ?? this.#challenge(origin);
    if (typeof state === 'number') {
      if (counter <= state) return this.#dropReplay(sender);
      this.#unsealer.markAlive(origin);
      return deliver();
    }
    if (state.held.push({ counter, deliver }) > MAX_HELD) state.held.shift();
    const now = this.stack.env.clock.now();
    if (now - state.askedAt < CHALLENGE_INTERVAL_MS) return;
    state.askedAt = now;
    this.sendControl(sender, { type: 'challenge', nonce: state.nonce });
  }

  onControl({ origin, counter }: Unsealed, sender: Member, control: Control): void {
    if (!origin.admit(counter)) return this.#dropReplay(sender);
    if (control.type === 'challenge') {
      this.#advanceMark();
      return this.sendControl(sender, { type: 'proof', nonce: control.nonce, tooOld: this.#mark.previous });
    }
    const challenge = this.#senders.get(origin);
    if (control.type !== 'proof' || typeof challenge !== 'object' || challenge.nonce !== control.nonce)
      return;
    this.#senders.set(origin, control.tooOld);
    this.#unsealer.markAlive(origin);
    for (const held of challenge.held) if (held.counter > control.tooOld) held.deliver();
  }

  #advanceMark(): void {
    const now = this.stack.env.clock.now();
    const { at, counter: marked } = this.#mark;
    const { counter } = this.#sealer;
    if (now - at >= RECENT_MS)
      this.#mark = { at: now, counter, previous: now - at < 2 * RECENT_MS ? marked : counter };
  }

  #challenge(origin: KnownSender): PendingChallenge {
    const challenge = { nonce: randomId(this.stack.env.random), askedAt: -Infinity, held: [] };
    this.#senders.set(origin, challenge);
    return challenge;
  }

  #dropReplay({ name }: Member): void {
    this.stack.drop(`a datagram from ${name} that came twice, or too late`);
  }
}
