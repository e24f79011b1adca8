import type { MachineClient } from '../machines/machine-client.js';
import type { WaitOptions } from '../core/wait-options.js';
import type { Result } from '../core/machine.js';
import type { Channel } from '../index.js';
import type { Ledger } from './service-state.js';
import { ObjectMachine, objectCommand, OBJECTS, type ObjectCommand } from './machine.js';

/** Long enough for an election. After it, a client is better off at another replica. */
export const CATCH_UP_TIMEOUT_MS = 1500;
const MAX_CATCH_UP_TIMEOUT_MS = 8 * CATCH_UP_TIMEOUT_MS;

/** This member's copy of one service's ledger, and whether it may be served from. */
export class Replica {
  /** Aborts when the leader changes. */
  tenure = new AbortController();
  /** `outside`: the last wait for a leader was in vain. */
  #standing: 'unsure' | 'inside' | 'outside' = 'unsure';
  /** It grows while a leader is there and answers too late, as over a slow link. */
  #catchUpTimeoutMs = CATCH_UP_TIMEOUT_MS;

  constructor(
    readonly channel: Channel,
    readonly client: MachineClient,
    readonly service: string,
  ) {}

  /** A snapshot replaces it, so do not keep it across a wait. */
  get ledger(): Ledger {
    return this.#machine.ledger(this.service);
  }

  get #machine(): ObjectMachine {
    return this.client.local(OBJECTS, ObjectMachine);
  }

  get isInside(): boolean {
    return (
      this.#standing === 'inside' && this.client.parts.replication.isReady() && !this.#machine.isBeingReplaced
    );
  }

  readonly leaderChanged = (): void => {
    this.#standing = 'unsure';
    this.tenure.abort();
    this.tenure = new AbortController();
  };

  /** False unless this member is in the primary partition, and has the state that it had missed. */
  async enter(): Promise<boolean> {
    if (this.isInside) return true;
    if (this.#standing === 'outside' && this.channel.status().leader === undefined) return false;
    return this.catchUp();
  }

  /** True once this member has all that was committed before the call. */
  async catchUp(): Promise<boolean> {
    const { clock, replication } = this.client.parts;
    const beganAt = clock.now();
    const isCaughtUp = await this.client.catchUp({ timeout: this.#catchUpTimeoutMs }).then(
      () => !this.#machine.isBeingReplaced,
      () => false,
    );
    const neededMs = replication.isReady() ? 2 * (clock.now() - beganAt) : 0;
    this.#catchUpTimeoutMs = Math.min(Math.max(CATCH_UP_TIMEOUT_MS, neededMs), MAX_CATCH_UP_TIMEOUT_MS);
    this.#standing = isCaughtUp ? 'inside' : 'outside';
    return isCaughtUp;
  }

  submit(command: ObjectCommand, options?: WaitOptions): Promise<Result> {
    return this.client.call(
      OBJECTS,
      'command',
      () => objectCommand.encode(command),
      (result) => result,
      options,
    );
  }
}
