import { formatAddress, type Address } from '../../../lib/core/address.js';
import type { Connection, ConnectionEvents, IncomingConnection, TlsOptions } from '../../../lib/core/env.js';
import type { Timer } from '../../../lib/util/clock.js';
import type { StackBase } from '../../../lib/core/layer.js';
import { frozenMember, type Member } from '../../../lib/core/member.js';
import type { Message } from '../../../lib/core/message.js';
import { FrameReader, MAX_FRAME_BODY_BYTES, UNEXPECTED_TLS } from '../../../lib/wire/frame.js';
import { CONTROL, decodeMessage } from '../../../lib/wire/message.js';
import {
  agreedVersion,
  controlFrame,
  decodeControl,
  helloFrom,
  versionClash,
  whyRefuse,
  type Control,
} from '../../../lib/wire/handshake.js';
import type { ClusterFilter } from '../endpoint/cluster-filter.js';
import {
  whyFailed,
  whyHungUp,
  whyRefused,
  whySilent,
  whyUntrusted,
} from '../../../lib/wire/connection-failure.js';

export const MAX_HANDSHAKE_BYTES = 4096;
/** How many timeouts an overdue handshake may last in all. With TLS it takes up to five round trips. */
const OVERDUE_TIMEOUTS = 8;

/**
 * - `gone`: nothing listens there, or the other end closed.
 * - `notPeer`: what answered is not a peer: this very member, or one of another cluster.
 * - `duplicate`: the two members have another connection.
 * - `broken`: anything else. It says nothing about the peer.
 */
export type EndReason = 'gone' | 'notPeer' | 'duplicate' | 'broken';

/** What a connection reports to the mesh, and asks of it. */
export interface ConnectionOwner {
  /** A dial has been accepted by the other system, which took one round trip. */
  reached(elapsedMs: number): void;
  /** The other end has said who it is. */
  identified(connection: TcpConnection, peer: Member): void;
  /** Whether to keep this connection. It is asked at the end with the lower id, which decides for both. */
  isWanted(peer: Member): boolean;
  opened(connection: TcpConnection, peer: Member): void;
  received(message: Message): void;
  drained(peer: Member): void;
  /** The handshake has outlasted its timeout. True if it may go on, since the link may only be slow. */
  overdue(connection: TcpConnection): boolean;
  ended(connection: TcpConnection, endReason: EndReason): void;
  /** The peer has been silent for too long. Returns the socket's new handler, if the socket is to stay open. */
  keepSilent(peer: Member, socket: Connection): ConnectionEvents | undefined;
  /** An operator's tool has sent a request. Returns the socket's new handler. */
  handOver(connection: TcpConnection, request: string, socket: Connection): ConnectionEvents | undefined;
}

export interface HandshakeOptions {
  readonly timeoutMs: number;
  readonly tls: TlsOptions | undefined;
  readonly clusterFilter: ClusterFilter;
  /** No member holds a label for the dialled port, so only a hello can show that one is there. */
  readonly isUnlabelled: boolean;
}

const NOT_A_MEMBER = "it does not answer as a member does. Give a member's own port";

/**
 * One TCP socket to a peer: its handshake, framing and keepalives. No message travels before both ends have agreed to
 * keep it.
 */
export class TcpConnection implements ConnectionEvents {
  state: 'handshake' | 'open' | 'ended' = 'handshake';
  peer: Member | undefined;
  /** False while the system's buffer is full. */
  writable = true;
  /** Why it ended before it was open. */
  failureReason = '';
  /** The other end closed it without a greeting. */
  hasHungUp = false;
  /** It has shown that no other member of this cluster listens there. A reset or a failed handshake does not. */
  foundNobody = false;
  gotHello = false;
  /** The other end is a tool or a client, whose request comes a round trip after its greeting. */
  isOperator = false;
  /** The other end has nothing to do with this cluster, so a failure is not worth reporting. */
  isUnrelated: boolean;
  #version: number | undefined;
  /** Whoever has taken the socket over: the admin server, or `SilentConnections`. */
  #delegate: ConnectionEvents | undefined;
  #silentTicks = 0;
  #wroteThisTick = false;
  readonly #clusterFilter: ClusterFilter;
  readonly #tls: TlsOptions | undefined;
  readonly #socket: Connection;
  readonly #reader: FrameReader;
  readonly #beganAt: number;
  #handshakeTimer: Timer;
  /** Undefined if the peer dialled. */
  readonly dialled: Address | undefined;
  readonly remoteIp: string;

  constructor(
    private readonly stack: StackBase,
    private readonly owner: ConnectionOwner,
    to: Address | IncomingConnection,
    { timeoutMs, tls, clusterFilter, isUnlabelled }: HandshakeOptions,
  ) {
    this.#clusterFilter = clusterFilter;
    this.#tls = tls;
    this.#reader = new FrameReader(MAX_HANDSHAKE_BYTES, tls ? 'cipher' : 'checksum');
    this.dialled = 'host' in to ? to : undefined;
    if (this.dialled) this.failureReason = whySilent('dialling', this.dialled);
    // On shared ports, any project may dial us: it may have looked for our labels just before we took the port. If it
    // is one of our members with other credentials, each of us finds that out by dialling the other.
    this.isUnrelated = this.dialled ? isUnlabelled : clusterFilter.sharesPorts;
    this.#socket = 'host' in to ? stack.env.network.connect(to, this, tls) : to;
    if ('remote' in to) to.reuseChunks?.();
    this.remoteIp = ('host' in to ? to : to.remote).host;
    const { clock } = stack.env;
    this.#beganAt = clock.now();
    this.#handshakeTimer = clock.after(timeoutMs, () => {
      if (!owner.overdue(this)) return this.end('broken');
      this.#handshakeTimer = clock.after((OVERDUE_TIMEOUTS - 1) * timeoutMs, () => this.end('broken'));
    });
    if (this.dialled) this.#sendControl(helloFrom(stack.self, clusterFilter.scope));
  }

  get wroteThisTick(): boolean {
    return this.#wroteThisTick;
  }

  write(frame: readonly Buffer[]): void {
    this.#wroteThisTick = true;
    if (!this.#socket.write(frame)) this.writable = false;
  }

  /** Writing also reveals a connection that the peer no longer has. */
  keepAlive(): void {
    if (this.writable) this.#sendControl({ type: 'keepalive' });
  }

  tick(maxSilentTicks: number): void {
    if (++this.#silentTicks > maxSilentTicks) return this.#giveUp();
    if (!this.#wroteThisTick) this.keepAlive();
    this.#wroteThisTick = false;
  }

  end(endReason: EndReason): void {
    if (this.state === 'ended') return;
    this.close();
    this.owner.ended(this, endReason);
  }

  /** Ends it without telling the owner. */
  close(): void {
    this.state = 'ended';
    this.#handshakeTimer.cancel();
    if (!this.#delegate) this.#socket.close();
  }

  connected(): void {
    if (this.dialled) this.failureReason = whySilent('connected', this.dialled);
    this.owner.reached(this.stack.env.clock.now() - this.#beganAt);
  }

  data(chunk: Buffer): void {
    if (this.#delegate) return this.#delegate.data(chunk);
    this.#silentTicks = 0;
    const problem = this.#reader.push(chunk, this.#onFrame);
    if (!problem) return;
    // Any answer that is not TLS tells the other end that this one has no credentials. A bare close would not.
    if (problem === UNEXPECTED_TLS && this.state === 'handshake') this.#sendControl({ type: 'keepalive' });
    if (this.dialled && !this.gotHello)
      this.#refuse(
        `a connection to ${formatAddress(this.dialled)}: ${NOT_A_MEMBER}.`,
        'notPeer',
        NOT_A_MEMBER,
      );
    else
      this.#refuse(
        `a connection ${this.dialled ? 'to' : 'from'} ${this.remoteIp} that sent ${problem}`,
        this.peer ? 'broken' : 'notPeer',
      );
  }

  drain(): void {
    this.#delegate?.drain();
    this.writable = true;
    if (this.state === 'open') this.owner.drained(this.peer as Member);
  }

  closed(cause: Parameters<ConnectionEvents['closed']>[0], error?: Error): void {
    this.#delegate?.closed(cause, error);
    this.foundNobody = cause === 'refused';
    const { dialled, peer } = this;
    this.hasHungUp = cause === 'ended' && !peer;
    if (cause === 'untrusted' && !peer && this.state !== 'ended') {
      this.failureReason = whyUntrusted(error, this.#tls, dialled !== undefined);
      const other = dialled ? `to ${formatAddress(dialled)}` : `from ${this.remoteIp}`;
      this.#drop(`a connection ${other}: ${this.failureReason}.`);
      return this.end('notPeer');
    }
    if (dialled && !peer)
      this.failureReason = this.hasHungUp
        ? whyHungUp(this.#tls)
        : this.foundNobody
          ? whyRefused(dialled)
          : whyFailed(error);
    this.end(cause === 'refused' || cause === 'ended' ? 'gone' : 'broken');
  }

  readonly #onFrame = (body: Buffer): void => {
    if (this.state === 'ended') return;
    if (this.state === 'open' && body[0] !== CONTROL) {
      const message = decodeMessage(body, this.peer as Member, this.stack.self);
      return message ? this.owner.received(message) : this.stack.drop('a malformed message');
    }
    const control = decodeControl(body);
    if (!control || !this.#onControl(control))
      this.#refuse('a connection that broke the handshake', 'broken');
  };

  /** False if the control frame is out of place. */
  #onControl(control: Control): boolean {
    const { peer, stack } = this;
    if (this.state === 'open') return control.type === 'keepalive';
    if (peer) {
      if (control.type === 'accept' && control.version === this.#version) this.#open(peer);
      else if (control.type === 'duplicate') this.end('duplicate');
      return this.state !== 'handshake';
    }
    if (this.isOperator) {
      if (control.type === 'request') this.#handOver(control.text);
      return control.type === 'request';
    }
    if (control.type === 'operator' && !this.dialled) this.#greetOperator(control);
    if (control.type !== 'hello') return this.isOperator;
    this.#version = agreedVersion(control);

    // Send our hello even if we refuse the peer, so that both ends can log why.
    const clusterFilter = this.#clusterFilter;
    if (!this.dialled) this.#sendControl(helloFrom(stack.self, clusterFilter.scope));
    const refusal = whyRefuse(control, clusterFilter.scope);
    this.gotHello = true;
    this.isUnrelated = clusterFilter.isOtherClusterOnSharedPorts(control);
    this.foundNobody = !clusterFilter.isOurs(control) || control.member.id === stack.self.id;
    if (refusal) this.#refuse(refusal, 'notPeer');
    else if (control.member.id === stack.self.id) this.end('notPeer');
    else this.#onIdentified(frozenMember(control.member));
    return true;
  }

  #greetOperator(control: Control & { type: 'operator' }): void {
    this.isOperator = true;
    this.isUnrelated = false;
    this.#sendControl(helloFrom(this.stack.self, this.#clusterFilter.scope));
    if (agreedVersion(control) === undefined) this.#refuse(versionClash('a tool', control), 'notPeer');
  }

  #giveUp(): void {
    this.#delegate = this.owner.keepSilent(this.peer as Member, this.#socket);
    if (!this.#delegate) return this.end('broken');
    this.state = 'ended';
    this.owner.ended(this, 'broken');
  }

  #handOver(request: string): void {
    this.#delegate = this.owner.handOver(this, request, this.#socket);
    if (!this.#delegate) return this.end('notPeer');
    this.state = 'ended';
    this.#handshakeTimer.cancel();
  }

  #onIdentified(peer: Member): void {
    this.peer = peer;
    this.owner.identified(this, peer);
    if (peer.id < this.stack.self.id || this.state === 'ended') return;
    const wanted = this.owner.isWanted(peer);
    this.#sendControl(wanted ? { type: 'accept', version: this.#version as number } : { type: 'duplicate' });
    if (wanted) this.#open(peer);
    else this.end('duplicate');
  }

  #open(peer: Member): void {
    this.state = 'open';
    this.#handshakeTimer.cancel();
    this.#reader.maxBodyBytes = MAX_FRAME_BODY_BYTES;
    this.owner.opened(this, peer);
  }

  #sendControl(control: Control): void {
    this.write(controlFrame(control));
  }

  #drop(reason: string): void {
    if (!this.isUnrelated) this.stack.drop(reason);
  }

  #refuse(reason: string, endReason: EndReason, failureReason = `this member drops ${reason}`): void {
    if (this.state !== 'ended') this.#drop(reason);
    this.failureReason = failureReason;
    this.end(endReason);
  }
}
