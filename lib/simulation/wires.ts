import { crc32 } from 'node:zlib';
import { formatAddress, type Address } from '../core/address.js';
import type { LayerDefinition } from '../core/layer.js';
import { FRAME_PREFIX_BYTES } from '../wire/frame.js';
import { Packet, type Interceptor } from './packet.js';
import type { SeededRandom } from './random.js';
import type { Scheduler } from './scheduler.js';

/** The simulated network's faults and speed. You may change them at any time. */
export interface NetworkFaults {
  /** The chance that a message is lost. It applies to TCP too, as if the connection had broken and been made again. */
  loss: number;
  /** The chance that a message arrives a second time, later. */
  duplication: number;
  /** The chance that a message is overtaken by later ones. */
  reordering: number;
  /** Each message takes a random time in this range. */
  delayMs: readonly [min: number, max: number];
  /** The bandwidth in each direction of each connection. */
  bytesPerMs: number;
  /** Whether IP multicast gets through. */
  multicast: boolean;
  /**
   * If set, hosts follow the rules of macOS. They bind no IPv4 loopback address but 127.0.0.1, and report no MTU. A socket
   * refuses datagrams over 9,216 bytes unless it has asked for a larger send buffer.
   */
  isMacOs: boolean;
}

interface Transmission {
  readonly from: string;
  readonly to: string;
  readonly frame: Buffer;
  /** The part of the frame that is a layer's message, if any is. */
  readonly message: Buffer | undefined;
  /** How many packets must all arrive. */
  readonly packets?: number;
}

const MAX_EXTRA_DELAY_MS = 100;

/** The links between simulated members. It applies partitions, delays, faults and interceptors to their traffic. */
export class Wires implements NetworkFaults {
  loss = 0;
  duplication = 0;
  reordering = 0;
  delayMs: readonly [number, number] = [0.1, 0.5];
  bytesPerMs = 1e6;
  multicast = true;
  isMacOs = false;
  /** A checksum of all traffic and its timing. */
  fingerprint = 0;
  /** By layer id, for decoding packets. */
  readonly layers = new Map<number, LayerDefinition>();
  readonly interceptors = new Set<Interceptor>();
  readonly portMappings = new Map<string, string>();
  readonly #cuts = new Map<string, Set<string>>();
  #blocked: (() => void)[] = [];

  constructor(
    readonly scheduler: Scheduler,
    private readonly random: SeededRandom,
  ) {}

  /** Where traffic for an address ends up, as `address:port`. */
  destinationOf(address: Address): string {
    const key = formatAddress(address);
    return this.portMappings.get(key) ?? key;
  }

  cut(from: string, to: string): void {
    if (from !== to) this.#cuts.set(from, (this.#cuts.get(from) ?? new Set<string>()).add(to));
  }

  isCut(from: string, to: string): boolean {
    return this.#cuts.get(from)?.has(to) ?? false;
  }

  heal(): void {
    this.#cuts.clear();
    for (const retry of this.#blocked.splice(0)) this.scheduler.at(this.scheduler.now + this.delay(), retry);
  }

  afterHeal(retry: () => void): void {
    this.#blocked.push(retry);
  }

  delay(): number {
    const [min, max] = this.delayMs;
    return min + this.random.fraction() * (max - min);
  }

  /** Applies the faults to one message. True if the caller should deliver it as usual. */
  admits({ from, to, frame, message, packets = 1 }: Transmission, deliver: () => void): boolean {
    const { random, scheduler } = this;
    this.fingerprint = crc32(
      frame.subarray(0, FRAME_PREFIX_BYTES),
      (this.fingerprint + Math.floor(scheduler.now * 1000)) >>> 0,
    );
    if (message && this.interceptors.size > 0) {
      const packet = new Packet(from, to, frame.length, message, this.layers, deliver);
      for (const intercept of this.interceptors) if (intercept(packet) === true) return false;
    }
    if (random.chance(1 - (1 - this.loss) ** packets)) return false;
    const overtaken = random.chance(this.reordering);
    if (overtaken || random.chance(this.duplication)) {
      const extraDelayMs = this.delayMs[1] + random.fraction() ** 3 * MAX_EXTRA_DELAY_MS;
      scheduler.at(scheduler.now + extraDelayMs, () => this.isCut(from, to) || deliver());
    }
    return !overtaken;
  }
}
