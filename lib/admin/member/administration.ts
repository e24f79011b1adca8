import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import type {
  Consensus,
  PendingAdminRequest,
  Recovery,
  AdminRequest,
} from '../../core/services/consensus.js';
import { QuorateError } from '../../core/errors.js';
import { checkName, describeValue } from '../../core/names.js';
import { flagOf } from '../../core/arguments.js';
import type { LayerStack } from '../../stack/layer-stack.js';
import { DEFAULT_TIMEOUT_MS, type ReadOptions } from '../../machines/call-options.js';
import type { MachineClient } from '../../machines/machine-client.js';
import type { Operations } from '../../channel/operations.js';
import { checkWaitOptions, interruptionError, WAIT_KEYS, type WaitOptions } from '../../core/wait-options.js';

/** The options of `forceQuorum`. */
export interface ForceOptions {
  /** Makes the recovery. The lost members must never come back with their data while this runs, or two clusters will take writes. */
  readonly acceptDataLoss?: boolean;
}

const describeLoss = ({ from, index, time, voters, lostVoters }: Recovery): string =>
  `Forcing would go on from the log of ${from}, with the voters ${voters.join(', ')}${lostVoters.length > 0 ? ` and without ${lostVoters.join(', ')}` : ''}. ` +
  `That log ends at index ${index}, written at ${new Date(time).toISOString()}. Whatever was acknowledged after that is lost, ` +
  'and writes whose outcome was unknown may take effect. If the missing voters are gone for good, call forceQuorum({ acceptDataLoss: true }).';

/** Opened only when it is read, so that a connect that fails earlier leaves no file open. */
export async function* readBackupFile(path: string | URL): AsyncIterable<Uint8Array> {
  try {
    yield* createReadStream(path, { highWaterMark: 2 ** 20 });
  } catch (cause) {
    throw new QuorateError('BAD_BACKUP', `Cannot read the backup: ${(cause as Error).message}`, { cause });
  }
}

/** The operator's calls, as promises and streams over the consensus service. */
export class Administration {
  readonly #consensus: Consensus;

  constructor(
    private readonly stack: Pick<LayerStack, 'service'>,
    private readonly client: Pick<MachineClient, 'assertUsable' | 'session' | 'catchUp'>,
    private readonly operations: Operations,
  ) {
    this.#consensus = stack.service('consensus') as Consensus;
  }

  changeVoters(kind: 'add' | 'remove', name: string, options: WaitOptions): Promise<void> {
    checkName('The name of a voter', name);
    if (this.stack.service('primary')) {
      throw new QuorateError(
        'CHANGE_REFUSED',
        'In an elastic group the voters follow the view. Start or close members instead.',
      );
    }
    return this.#request({ kind, name }, options);
  }

  transferLeadership(name: string | undefined, options: WaitOptions): Promise<void> {
    if (name !== undefined) checkName('The name of a voter', name);
    this.#refuseInSharedDirectory('To move the lead, close that worker.');
    return this.#request(name === undefined ? { kind: 'depose', name: '' } : { kind: 'lead', name }, options);
  }

  foundCluster(options: WaitOptions): Promise<void> {
    return this.#await((end) => this.#consensus.found(end), options);
  }

  async forceQuorum(options: ForceOptions): Promise<Recovery> {
    this.client.assertUsable();
    checkWaitOptions('forceQuorum', options as WaitOptions, ['acceptDataLoss']);
    this.#refuseInSharedDirectory('There is no majority to lose. If that worker is frozen, kill it.');
    const commit = flagOf('acceptDataLoss', options.acceptDataLoss) ?? false;
    const recovery = await this.operations.run<Recovery>({}, (end) => {
      this.#consensus.recover(commit, end);
      return (why, cause) => interruptionError(why, 'the recovery, which may have been made', cause);
    });
    if (commit) return recovery;
    throw new QuorateError('MAY_LOSE_DATA', describeLoss(recovery));
  }

  backup(options: ReadOptions): Readable {
    this.client.assertUsable();
    checkWaitOptions('backup', options, ['local', ...WAIT_KEYS]);
    return Readable.from(this.#backupChunks(options), { objectMode: false, signal: options.signal });
  }

  restoreFrom(source: unknown): void {
    if (typeof source === 'string' || source instanceof URL)
      return this.#consensus.restoreFrom(readBackupFile(source));
    if (source instanceof Uint8Array) return this.#consensus.restoreFrom(Readable.from([source]));
    if (Symbol.asyncIterator in Object(source))
      return this.#consensus.restoreFrom(source as AsyncIterable<Uint8Array>);
    throw new QuorateError(
      'BAD_ARGUMENT',
      `"restore" must be the path of a backup, or a stream of it, not ${describeValue(source)}.`,
    );
  }

  async *#backupChunks(options: ReadOptions): AsyncIterable<Buffer> {
    await this.client.catchUp(options);
    yield* await this.operations.run<AsyncIterable<Buffer>>({}, (end) => {
      this.#consensus.backup(end);
      return (why, cause) => interruptionError(why, 'a snapshot', cause);
    });
  }

  #refuseInSharedDirectory(cure: string): void {
    if (!this.#consensus.livesInSharedDirectory()) return;
    throw new QuorateError(
      'CHANGE_REFUSED',
      `In an elastic group with a data_dir, the worker that holds the directory leads, and is the only voter. ${cure}`,
    );
  }

  #request(request: AdminRequest, options: WaitOptions): Promise<void> {
    return this.#await((end) => this.#consensus.request(request, end), options);
  }

  async #await(
    begin: (end: (refusal?: QuorateError) => void) => PendingAdminRequest,
    options: WaitOptions,
  ): Promise<void> {
    this.client.assertUsable();
    checkWaitOptions('This call', options);
    await this.operations.run<undefined>(
      { ...options, timeout: options.timeout ?? DEFAULT_TIMEOUT_MS },
      (end) => {
        const pending = begin(end);
        return (why, cause) => {
          pending.cancel();
          const error = interruptionError(why, pending.obstacle, cause, this.client.session.whyNotReady());
          return pending.sent
            ? new QuorateError(
                'OUTCOME_UNKNOWN',
                `${error.message} A step may be under way: look at status().`,
                { cause },
              )
            : error;
        };
      },
    );
  }
}
