import type { Address } from '../../lib/core/address.js';
import type { Connection, ConnectionEvents, Timer } from '../../lib/core/env.js';
import type { StackBase } from '../../lib/core/layer.js';
import { frozenMember, type Member } from '../../lib/core/member.js';
import { FrameReader, MAX_FRAME_BODY_BYTES } from '../../lib/wire/frame.js';
import { CONTROL, decodeMessage } from '../../lib/wire/message.js';
import { controlFrame, decodeControl, helloFrom, whyRefuse, type Control } from '../../lib/wire/handshake.js';

const MAX_HANDSHAKE_BYTES = 4096;

/**
 * - `gone`: nothing listens there, or the other end closed.
 * - `stranger`: what answered is not a peer: this very member, or one of another cluster.
 * - `duplicate`: the two members have another connection.
 * - `broken`: anything else. It says nothing about the peer.
 */
export type Ending = 'gone' | 'stranger' | 'duplicate' | 'broken';

export interface ConnectionOwner {
  /** The other end has said who it is. */
  identified(connection: TcpConnection, peer: Member): void;
  /** Asked at the end with the lower id, which decides for both. */
  isWanted(peer: Member): boolean;
  opened(connection: TcpConnection, peer: Member): void;
  drained(peer: Member): void;
  ended(connection: TcpConnection, ending: Ending): void;
}

/** One socket, from its handshake on. No message travels before both ends have agreed to keep it. */
export class TcpConnection implements ConnectionEvents {
  state: 'greeting' | 'open' | 'ended' = 'greeting';
  peer: Member | undefined;
  /** False while the system's buffer is full. */
  writable = true;
  #silentTicks = 0;
  #wroteThisTick = false;
  readonly #socket: Connection;
  readonly #reader = new FrameReader(MAX_HANDSHAKE_BYTES);
  readonly #handshakeTimer: Timer;
  /** Undefined if the peer dialled. */
  readonly dialled: Address | undefined;

  constructor(
    private readonly stack: StackBase,
    private readonly owner: ConnectionOwner,
    to: Address | Connection,
    handshakeTimeoutMs: number,
  ) {
    this.dialled = 'host' in to ? to : undefined;
    this.#socket = 'host' in to ? stack.env.network.connect(to, this) : to;
    this.#handshakeTimer = stack.env.clock.after(handshakeTimeoutMs, () => this.end('broken'));
    if (this.dialled) this.#say(helloFrom(stack.self, stack.cluster));
  }

  write(frame: readonly Buffer[]): void {
    this.#wroteThisTick = true;
    if (!this.#socket.write(frame)) this.writable = false;
  }

  /** Writing also shows up a connection that the peer has forgotten. */
  keepAlive(): void {
    if (this.writable) this.#say({ type: 'keepalive' });
  }

  tick(maxSilentTicks: number): void {
    if (++this.#silentTicks > maxSilentTicks) return this.end('broken');
    if (!this.#wroteThisTick) this.keepAlive();
    this.#wroteThisTick = false;
  }

  end(ending: Ending): void {
    if (this.state === 'ended') return;
    this.close();
    this.owner.ended(this, ending);
  }

  /** Ends it without telling the owner. */
  close(): void {
    this.state = 'ended';
    this.#handshakeTimer.cancel();
    this.#socket.close();
  }

  data(chunk: Buffer): void {
    this.#silentTicks = 0;
    const problem = this.#reader.push(chunk, this.#onFrame);
    if (problem) this.#refuse(`a connection that sent ${problem}`, this.peer ? 'broken' : 'stranger');
  }

  drain(): void {
    this.writable = true;
    if (this.state === 'open') this.owner.drained(this.peer as Member);
  }

  closed(cause: 'refused' | 'ended' | 'failed'): void {
    this.end(cause === 'failed' ? 'broken' : 'gone');
  }

  readonly #onFrame = (body: Buffer): void => {
    if (this.state === 'ended') return;
    if (this.state === 'open' && body[0] !== CONTROL) {
      const message = decodeMessage(body, this.peer as Member, this.stack.self);
      return message ? this.stack.up(message) : this.stack.drop('a malformed message');
    }
    const control = decodeControl(body);
    if (!control || !this.#follow(control)) this.#refuse('a connection that broke the handshake', 'broken');
  };

  /** False if the control frame is out of place. */
  #follow(control: Control): boolean {
    const { peer, stack } = this;
    if (this.state === 'open') return control.type === 'keepalive';
    if (peer) {
      if (control.type === 'accept') this.#open(peer);
      else if (control.type === 'duplicate') this.end('duplicate');
      return this.state !== 'greeting';
    }
    if (control.type !== 'hello') return false;

    // Said even to one whom we refuse, so that both ends can log why.
    if (!this.dialled) this.#say(helloFrom(stack.self, stack.cluster));
    const refusal = whyRefuse(control, stack.cluster);
    if (refusal) this.#refuse(refusal, 'stranger');
    else if (control.member.id === stack.self.id) this.end('stranger');
    else this.#meet(frozenMember(control.member));
    return true;
  }

  #meet(peer: Member): void {
    this.peer = peer;
    this.owner.identified(this, peer);
    if (peer.id < this.stack.self.id || this.state === 'ended') return;
    const wanted = this.owner.isWanted(peer);
    this.#say({ type: wanted ? 'accept' : 'duplicate' });
    if (wanted) this.#open(peer);
    else this.end('duplicate');
  }

  #open(peer: Member): void {
    this.state = 'open';
    this.#handshakeTimer.cancel();
    this.#reader.maxBodyBytes = MAX_FRAME_BODY_BYTES;
    this.owner.opened(this, peer);
  }

  #say(control: Control): void {
    this.write(controlFrame(control));
  }

  #refuse(reason: string, ending: Ending): void {
    if (this.state !== 'ended') this.stack.drop(reason);
    this.end(ending);
  }
}
