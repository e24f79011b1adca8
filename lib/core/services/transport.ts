import type { Address } from '../address.js';
import type { Connection, ConnectionEvents } from '../env.js';
import type { Incarnation } from '../incarnation.js';
import type { Member } from '../member.js';
import type { Message } from '../message.js';
import type { Secret } from '../secret.js';

/** An address that the transport has tried and could not reach. */
export interface UnreachableAddress {
  /** The address that was tried. */
  readonly address: Address;
  /** Why it failed, in words for an operator. */
  readonly reason: string;
}

/** Takes over a connection on which a tool or a client has made a request, and must close it. Undefined refuses it. */
export type AdminListener = (request: string, connection: Connection) => ConnectionEvents | undefined;

/** Tells a member whose process has ended from one that is frozen or cut off. Usable from `start` on. */
export interface DeathProbe {
  /** The `site` of this member's incarnation. */
  readonly site: string;
  /**
   * Looks for proof that an incarnation has ended, and calls `dead` if it finds any, never from within this call. One
   * attempt may miss the proof, so call it repeatedly.
   */
  confirmDeath(incarnation: Incarnation, dead: () => void): void;
  /**
   * For an address that has refused a connection, checks whether its port is free. Gives undefined for an address on
   * another host.
   */
  checkRefusal(address: Address, done: (isFree: boolean | undefined) => void): void;
}

/** The bottom layer of a stack, which sends and receives frames. TCP, UDP and LOOPBACK provide it. */
export interface Transport {
  /** The size of the largest message, headers included. */
  readonly maxMessageBytes: number;
  /** The size of the largest message that travels as one packet, headers included. Known from `start` on. */
  readonly packetBytes: number;
  /** How many bytes, from all senders together, can wait at a receiver before some are lost. Known from `start` on. */
  readonly bufferBytes: number;
  /** The IP address that the transport listens on. Known from `start` on. */
  readonly boundIp: string;
  /**
   * The ports that the transport tried, of which it listens on the last. `first` is 0 if the system chose the port.
   * Known from `start` on.
   */
  readonly triedPorts: { readonly first: number; readonly range: number };
  /** The ports on which members with the same options listen: the configured range, or else the default one. */
  readonly ports: { readonly first: number; readonly range: number };
  /**
   * Tells the transport that discovery has no list of hosts, and will try all of `ports`. Call it while the stack is
   * built.
   */
  expectScan(): void;
  /**
   * Names hosts that discovery will contact, so that a selector such as `SITE_LOCAL` takes the interface that leads to
   * them. Call it while the stack is built.
   */
  expectPeersAt?(hosts: readonly string[]): void;
  /** The project's id, if this member joins only members of the same project. Known from `start` on. */
  readonly project?: string | undefined;
  /** The IP multicast group that the transport uses, if any. */
  readonly group: Address | undefined;
  /** Whether no other member can ever be reached, as with LOOPBACK. */
  readonly isolated: boolean;
  /**
   * Why this member cannot reach `ip` from the address that it is bound to, or undefined if it can. Usable from `start`
   * on.
   */
  whyUnreachable(ip: string): string | undefined;
  /**
   * Sends a message to whichever member listens at an address. Calls `nobody` if the address refuses, is this member's
   * own, or belongs to another cluster.
   */
  sendToAddress(address: Address, message: Message, nobody: (hasRefused?: boolean) => void): void;
  /**
   * Keeps connections open to members that have timed out. The returned function writes a message to such a connection,
   * which the member reads if it was only frozen. Call this while the stack is built.
   */
  keepSilentConnections?(): (to: Member, message: Message) => void;
  /** Proves that a member has died. If the transport has no probe, no death is ever certain. */
  readonly deathProbe?: DeathProbe;
  /** Keeps a connection to a member, so that its death causes a `disconnected` notice. */
  watch(member: Member): void;
  /**
   * The measured round trip to a member. With no member, or for a member that has not answered yet, this is the longest
   * round trip to any member.
   */
  roundTripMs?(member?: Member): number;
  /**
   * Whether traffic is authenticated and encrypted. If it is, a layer with a socket of its own must protect that too.
   */
  readonly isProtected: boolean;
  /** The cluster's secrets. The first is used for sending, and all are accepted. */
  readonly secrets: readonly Secret[];
  /** The addresses that the transport has recently failed to reach. */
  unreachableAddresses(): UnreachableAddress[];
  /** What an operator must put right, such as an expired certificate, although open connections go on. */
  problem?(): string | undefined;
  /** The choices of an interface that may keep others from this member, in whole sentences. */
  doubts?(): string[];
  /** Sets the handler for requests from an operator's tool. Call it once, while the stack is built. */
  onAdminRequest(adminListener: AdminListener): void;
}
