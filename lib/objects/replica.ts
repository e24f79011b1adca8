import type { HostsRpc } from '../blocks/rpc/rpc.js';
import type { ChannelBase } from '../channel/channel.js';
import type { BinaryHandle } from '../machines/binary-handle.js';
import type { WaitOptions } from '../core/wait-options.js';
import type { Result } from '../core/machine.js';
import type { ServiceState } from './service-state.js';
import { objectCommand, type ObjectCommand } from './commands.js';
import type { ObjectMachine } from './machine.js';

/** Long enough for an election. After it, a client is better off at another replica. */
export const CATCH_UP_TIMEOUT_MS = 1500;
const MAX_CATCH_UP_TIMEOUT_MS = 8 * CATCH_UP_TIMEOUT_MS;

/** A `Channel`. */
export type ObjectHost = ChannelBase & HostsRpc;

/** This member's copy of one service's state, and whether it may be served from. */
export class Replica {
  /** Aborts when the leader changes. */
  untilLeaderChange = new AbortController();
  /** Whether this member is in touch with the leader. `lost` means that the last catch-up failed. */
  #contact: 'unknown' | 'connected' | 'lost' = 'unknown';
  /** Grows while there is a leader that answers too late, as over a slow link. */
  #catchUpTimeoutMs = CATCH_UP_TIMEOUT_MS;
  #leader: string | undefined;

  constructor(
    readonly channel: ObjectHost,
    readonly block: BinaryHandle<ObjectMachine>,
    readonly service: string,
  ) {}

  /** A snapshot replaces the state, so do not keep it across an `await`. */
  get state(): ServiceState {
    return this.#machine.state(this.service);
  }

  get #machine(): ObjectMachine {
    return this.block.local();
  }

  get isServing(): boolean {
    return this.#contact === 'connected' && this.block.isReady && !this.#machine.isBeingReplaced;
  }

  /** It is kept until `untilLeaderChange` aborts, since a whole status is too slow to make for each update. */
  get leader(): string | undefined {
    return (this.#leader ??= this.channel.status().leader);
  }

  readonly leaderChanged = (): void => {
    this.#leader = undefined;
    this.#contact = 'unknown';
    this.untilLeaderChange.abort();
    this.untilLeaderChange = new AbortController();
  };

  /** Resolves to true if this member is in touch with a majority, and has caught up with the log. */
  async ensureServing(): Promise<boolean> {
    if (this.isServing) return true;
    if (this.#contact === 'lost' && this.channel.status().leader === undefined) return false;
    return this.catchUp();
  }

  /** True once this member has all that was committed before the call. */
  async catchUp(): Promise<boolean> {
    const { clock } = this.block.env;
    const beganAt = clock.now();
    const isCaughtUp = await this.block.catchUp({ timeout: this.#catchUpTimeoutMs }).then(
      () => !this.#machine.isBeingReplaced,
      () => false,
    );
    const neededMs = this.block.isReady ? 2 * (clock.now() - beganAt) : 0;
    this.#catchUpTimeoutMs = Math.min(Math.max(CATCH_UP_TIMEOUT_MS, neededMs), MAX_CATCH_UP_TIMEOUT_MS);
    this.#contact = isCaughtUp ? 'connected' : 'lost';
    return isCaughtUp;
  }

  submit(command: ObjectCommand, options?: WaitOptions): Promise<Result> {
    return this.block.call(
      'command',
      () => objectCommand.encode(command),
      (result) => result,
      options,
    );
  }
}
