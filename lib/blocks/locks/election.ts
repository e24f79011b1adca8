import { once } from 'node:events';
import { checkWork } from '../../core/arguments.js';
import type { BinaryHandle } from '../../machines/binary-handle.js';
import { blockAt, type BlockHost } from '../../machines/block.js';
import type { ReadOptions } from '../../machines/call-options.js';
import type { ChangeDetails } from '../../machines/notifications.js';
import { SubscribingEmitter } from '../../util/subscribing-emitter.js';
import { checkWaitOptions, type WaitOptions } from '../../core/wait-options.js';
import type { QuorateError } from '../../core/errors.js';
import { checkName } from '../../core/names.js';
import { hold, type Grant } from './acquisition.js';
import { lockQuery, locks, type LockMachine } from './lock-machine.js';

/** One leader among the members and clients that campaign. It emits `'change'` with the leader's name, or undefined for none. */
export class Election extends SubscribingEmitter<{
  change: [leader: string | undefined, details: ChangeDetails];
}> {
  readonly #block: BinaryHandle<LockMachine>;
  readonly #lock: string;

  /** Handles of one name are the same election. A handle does not campaign until `lead` is called. */
  constructor(
    channel: BlockHost,
    /** The election's name. */
    readonly name: string,
  ) {
    super('change');
    this.#block = blockAt(channel, locks, 'Election');
    checkName('The name of an election', name);
    this.#lock = `election ${name}`;
  }

  /**
   * Runs `work` each time this member is elected. It leads until the grant's signal aborts, even if `work`
   * returns sooner, and then campaigns again. Resolves when the caller's signal aborts or the channel is closed.
   * If `work` throws, it resigns and rejects.
   */
  async lead(work: (grant: Grant) => unknown, options: Pick<WaitOptions, 'signal'> = {}): Promise<void> {
    checkWork('lead', work);
    this.#block.assertUsable();
    if (!options.signal?.aborted) checkWaitOptions('lead', options, ['signal']);
    const term = { failure: undefined as { readonly error: unknown } | undefined };
    async function runTerm(grant: Grant): Promise<void> {
      try {
        await work(grant);
      } catch (error) {
        // Work that is cut off throws as a matter of course.
        if (!grant.signal.aborted) term.failure = { error };
        throw error;
      }
      if (!grant.signal.aborted) await once(grant.signal, 'abort');
    }

    const wanted = { lock: this.#lock, permits: 1 };
    while (!options.signal?.aborted) {
      const ending = await hold(this.#block, wanted, true, runTerm, options).catch((error: unknown) => error);
      if (term.failure) throw term.failure.error;
      const { code, cause } = ending as Partial<QuorateError>;
      // A close that nobody asked for has a cause.
      if (code === 'CLOSED' && !cause) return;
      if (code !== 'LOCK_LOST' && code !== 'ABORTED') throw ending;
    }
  }

  /** The name of the member that leads. */
  leader(options?: ReadOptions): Promise<string | undefined> {
    const decode = (result: unknown): string | undefined => (result as string | null) ?? undefined;
    return this.#block.call(
      'query',
      () => lockQuery.encode({ type: 'holder', lock: this.#lock }),
      decode,
      options,
    );
  }

  protected subscribe(): () => void {
    let known: string | undefined;
    /** Counts the notifications, since a later one overrules the answer to a query. */
    let heard = 0;
    /** With no `details`, it only learns who leads. */
    const ask = (details?: ChangeDetails): void => {
      const asked = heard;
      this.leader({ local: true, timeout: Infinity }).then(
        (leader) => {
          if (asked !== heard || leader === known) return;
          known = leader;
          if (details) this.emit('change', leader, details);
        },
        // Before `connect` and after `close`, nobody leads.
        () => undefined,
      );
    };
    const stop = this.#block.onNotify(this.#lock, (note, details) => {
      heard++;
      if (note === undefined) ask(details);
      else this.emit('change', (known = note || undefined), details);
    });
    ask();
    return stop;
  }
}
