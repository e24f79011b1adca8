import { Buffer } from 'node:buffer';
import { createCipheriv, createDecipheriv, createSecretKey, type KeyObject } from 'node:crypto';
import { KEY_ID_BYTES, type Keys } from './keys.js';

/*
 * A sealed datagram is the key's id, the sender's salt, a counter (u48), the frame under AES-256-GCM, and the tag.
 * The first three are authenticated too. Each start of a sender draws a new salt, and so gets a new key, under
 * which the counter is the nonce.
 */

const CIPHER = 'aes-256-gcm';
export const SALT_BYTES = 16;
const COUNTER_BYTES = 6;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const SENDER_BYTES = KEY_ID_BYTES + SALT_BYTES;
const HEAD_BYTES = SENDER_BYTES + COUNTER_BYTES;
export const SEAL_BYTES = HEAD_BYTES + TAG_BYTES;

/** A key seals this many datagrams, which keeps far inside the limits of GCM. */
const DATAGRAMS_PER_KEY = 2 ** 22;
/** How far a datagram may be overtaken, counting all that its sender sends to anybody. */
export const WINDOW = 2048;
const MAX_KNOWN_SENDERS = 1024;

const nonceIn = (head: Buffer): Buffer => head.subarray(HEAD_BYTES - NONCE_BYTES, HEAD_BYTES);

/** The keys of one run of one sender. It moves to the next key every `DATAGRAMS_PER_KEY` datagrams. */
class KeySequence {
  /** The latest two in use, by their place in the sequence. */
  #recent: [keyNumber: number, key: KeyObject][] = [];

  constructor(
    private readonly keys: Keys,
    private readonly salt: Buffer,
  ) {}

  at(counter: number): KeyObject {
    const keyNumber = Math.floor(counter / DATAGRAMS_PER_KEY);
    const known = this.#recent.find(([at]) => at === keyNumber);
    if (known) return known[1];
    const key = createSecretKey(
      this.keys.forDatagrams(Buffer.concat([this.salt, Buffer.from(String(keyNumber))])),
    );
    this.#recent = [[keyNumber, key], ...this.#recent.slice(0, 1)];
    return key;
  }
}

/** Encrypts and authenticates outgoing datagrams. */
export class Sealer {
  readonly #sender: Buffer;
  readonly #keys: KeySequence;

  constructor(
    keys: Keys,
    salt: Buffer,
    /** The counter of the latest datagram. */
    public counter = 0,
  ) {
    this.#sender = Buffer.concat([keys.id, salt]);
    this.#keys = new KeySequence(keys, salt);
  }

  hasSealed(datagram: Buffer): boolean {
    return this.#sender.equals(datagram.subarray(0, SENDER_BYTES));
  }

  seal(frame: readonly Buffer[]): Buffer[] {
    const head = Buffer.allocUnsafe(HEAD_BYTES);
    head.set(this.#sender);
    head.writeUIntLE(++this.counter, SENDER_BYTES, COUNTER_BYTES);
    const cipher = createCipheriv(CIPHER, this.#keys.at(this.counter), nonceIn(head)).setAAD(head);
    const parts = frame.map((part) => cipher.update(part));
    cipher.final();
    return [head, ...parts, cipher.getAuthTag()];
  }
}

/** A receiver's keys and replay window for one run of one sender. */
export class KnownSender {
  /** A ring: each element is the highest counter seen with that remainder. */
  readonly #seen = new Float64Array(WINDOW);
  #highest = 0;

  constructor(
    readonly sender: string,
    readonly keys: KeySequence,
  ) {}

  /** True at most once for each counter. */
  admit(counter: number): boolean {
    if (counter <= this.#highest - WINDOW || counter <= (this.#seen[counter % WINDOW] as number))
      return false;
    this.#seen[counter % WINDOW] = counter;
    this.#highest = Math.max(this.#highest, counter);
    return true;
  }
}

export interface Unsealed {
  readonly origin: KnownSender;
  readonly counter: number;
  readonly frame: Buffer;
}

/** Moves a sender to the end of the map, and evicts the first if the map is full. */
function keep(origins: Map<string, KnownSender>, origin: KnownSender): KnownSender {
  origins.delete(origin.sender);
  if (origins.size >= MAX_KNOWN_SENDERS) origins.delete(origins.keys().next().value as string);
  origins.set(origin.sender, origin);
  return origin;
}

/** Decrypts and checks incoming datagrams, under any of the accepted secrets. */
export class Unsealer {
  /** Senders of authentic datagrams that may be replays. Oldest first. */
  readonly #unproven = new Map<string, KnownSender>();
  /**
   * Senders known to be alive, least recently heard first. They are kept apart, since evicting one loses its replay
   * window.
   */
  readonly #proven = new Map<string, KnownSender>();

  constructor(private readonly accepted: readonly Keys[]) {}

  /** Returns a string if it fails, which completes the sentence "Dropped a datagram that ...". */
  unseal(datagram: Buffer): Unsealed | string {
    const sender = datagram.toString('latin1', 0, SENDER_BYTES);
    const known = this.#proven.get(sender) ?? this.#unproven.get(sender);
    const keys = known?.keys ?? this.#keysFor(datagram);
    if (!keys || datagram.length < SEAL_BYTES)
      return "is not sealed with this member's secret. Give all members the same one.";
    const counter = datagram.readUIntLE(SENDER_BYTES, COUNTER_BYTES);
    const decipher = createDecipheriv(CIPHER, keys.at(counter), nonceIn(datagram), {
      authTagLength: TAG_BYTES,
    })
      .setAAD(datagram.subarray(0, HEAD_BYTES))
      .setAuthTag(datagram.subarray(-TAG_BYTES));
    const frame = decipher.update(datagram.subarray(HEAD_BYTES, -TAG_BYTES));
    try {
      decipher.final();
    } catch {
      return 'is damaged or forged';
    }
    return { origin: known ?? keep(this.#unproven, new KnownSender(sender, keys)), counter, frame };
  }

  /** The sender has shown that it is alive, so replayed datagrams of other senders must not evict it. */
  markAlive(origin: KnownSender): void {
    this.#unproven.delete(origin.sender);
    keep(this.#proven, origin);
  }

  #keysFor(datagram: Buffer): KeySequence | undefined {
    const keys = this.accepted.find(({ id }) => id.equals(datagram.subarray(0, KEY_ID_BYTES)));
    return keys && new KeySequence(keys, Buffer.from(datagram.subarray(KEY_ID_BYTES, SENDER_BYTES)));
  }
}
