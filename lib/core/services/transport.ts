import type { Address } from '../address.js';
import type { Connection, ConnectionEvents } from '../env.js';
import type { Incarnation } from '../incarnation.js';
import type { Member } from '../member.js';
import type { Message } from '../message.js';
import type { Secret } from '../secret.js';

export interface Obstacle {
  readonly address: Address;
  readonly reason: string;
}

/** Takes over a connection on which an operator's tool has made a request, and must close it. */
export type AdminListener = (request: string, connection: Connection) => ConnectionEvents;

/** Tells a member that has ended from one that is frozen or cut off. Known from `start` on. */
export interface DeathProbe {
  /** That of this member's incarnation. */
  readonly site: string;
  /** Calls `dead`, never from within this call, if it finds proof. To be sure of finding it, ask again. */
  confirmDeath(incarnation: Incarnation, dead: () => void): void;
  /** For an address that has refused a connection: whether its port is free. Undefined if it is another host's. */
  checkRefusal(address: Address, done: (isFree: boolean | undefined) => void): void;
}

export interface Transport {
  /** The most that one message may hold, headers included. */
  readonly maxMessageBytes: number;
  /** The most that travels as one packet, headers included. Known from `start` on, like the next three. */
  readonly packetBytes: number;
  /** How much of all senders' traffic can wait at a receiver before some is lost. */
  readonly bufferBytes: number;
  /** The IP address that it listens on. */
  readonly boundIp: string;
  /** Where members with the same options listen: its own range of ports, or else the default one. */
  readonly ports: { readonly first: number; readonly range: number };
  /** Call while the stack is built, if discovery has no list and will ask all of `ports`. */
  expectScan(): void;
  /** Set if the member meets only those of this project. Known from `start` on. */
  readonly project?: string | undefined;
  /** The IP multicast group that it uses, if any. */
  readonly group: Address | undefined;
  /** Whether no other member can ever be reached. */
  readonly isolated: boolean;
  /** Why the member, bound as it is, cannot talk to this IP address. Known from `start` on. */
  whyUnreachable(ip: string): string | undefined;
  /** Sends to whoever listens at an address. `nobody` is called if it refuses, is our own, or is another cluster's. */
  sendToAddress(address: Address, message: Message, nobody: (hasRefused?: boolean) => void): void;
  /**
   * Call while the stack is built. The result leaves a message for a member that has been silent for so long that
   * it has no connection any more, and that it reads if it was only frozen.
   */
  keepSilentConnections?(): (to: Member, message: Message) => void;
  /** Without one, no death is ever certain. */
  readonly deathProbe?: DeathProbe;
  /** Makes sure of a connection, so that the member's death gives a `disconnected` notice. */
  watch(member: Member): void;
  /** The measured round trip to a member. With no member, or one that has not answered yet, the longest to any. */
  roundTripMs?(member?: Member): number;
  /** Whether its traffic is authenticated and encrypted. Then a layer with a socket of its own must see to the same. */
  readonly isProtected: boolean;
  readonly secrets: readonly Secret[];
  /** The addresses that it has lately tried in vain. */
  obstacles(): Obstacle[];
  /** Call once, while the stack is built. */
  onAdminRequest(adminListener: AdminListener): void;
}
