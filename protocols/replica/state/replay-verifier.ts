import { QuorateError } from '../../../lib/core/errors.js';
import type { Digest } from '../../../lib/core/machine.js';
import { differenceOf, LARGE_STATE_BYTES, SMALL_STATE_BYTES, type Checkpoint } from './checkpoint.js';
import type { EntryHeader } from './entries.js';
import { supportedVersion, type HostedMachine } from './machines.js';
import { digestOf, type Outcome } from './outcome.js';
import type { State } from './state.js';

/**
 * A replica that is further behind than this many entries digests states only once per this many entries, to keep a
 * replay fast.
 */
const DIGEST_SPACING = 1000;
/** Large states are digested only within this many entries of the commit index. */
const LARGE_DIGEST_REACH = 100;

const FIRST_CHECKPOINT_CURE =
  ' Release 0.1.0 recorded no results, so this record is from the first start after it. If the code was wrong then and is right now, ' +
  'set skip_checkpoints_until of REPLICA at every member, to an index past the end of the log.';

/** A state that cannot be read has no digests. Its next snapshot reports the failure. */
function digestsOf(hosted: HostedMachine, maxBytes: number): Digest[] {
  try {
    const read = hosted.machine.digest?.(hosted.version, maxBytes);
    if (read) hosted.bytes = read.bytes;
    return read?.digests ?? [];
  } catch {
    return [];
  }
}

/** Takes this replica's checkpoints, and stops the replica if a checkpoint differs from the one in the log. */
export class ReplayVerifier {
  /** There is no leader, so no checkpoint will come for the end of the replay. */
  isLeaderless = false;
  /**
   * By machine, the index that a checkpoint must reach to confirm the replay. The code may have changed since the
   * commands first ran.
   */
  readonly #unverified = new Map<string, number>();
  /** The latest sign of changed code that no checkpoint covers. */
  #doubt: { readonly index: number; readonly reason: string } | undefined;
  #hasFormat1 = false;
  /** The index of the last checkpoint that was taken with digests. */
  #digestedAt = -Infinity;

  constructor(
    private readonly commitIndex: () => number,
    private readonly skipUntil: number,
  ) {}

  /** Whether there is a sign that the code has changed. If so, this replica's checkpoints cannot confirm another's. */
  get isInDoubt(): boolean {
    return this.#doubt !== undefined;
  }

  replayed({ name, changedAt }: HostedMachine, isFormat1: boolean): void {
    this.#unverified.set(name, changedAt);
    this.#hasFormat1 ||= isFormat1;
  }

  /**
   * Looks for two signs of changed code in a replayed batch: an unknown fingerprint, and an outcome other than the
   * sender got. `seen` is this replica's outcome of the command that the sender last saw. Neither sign proves the
   * replay wrong: an edit may be harmless, and the sender may be the faulty member.
   */
  lookForChanges(
    { machines, declarations, checkpoints }: State,
    index: number,
    { targets, seenDigest }: Extract<EntryHeader, { type: 'commands' }>,
    seen: Outcome | undefined,
  ): void {
    for (const { machine: name } of targets) {
      const machine = machines.used.get(name)?.machine;
      if (machine?.fingerprint === undefined) continue;
      if (declarations.isUnknownCode(name, supportedVersion(machine), machine.fingerprint))
        this.#raiseDoubt(index, `The code of machine "${name}" has changed`);
    }
    const { changedAt, recordedAt } = checkpoints;
    if (changedAt > recordedAt && seen !== undefined && (digestOf(seen) | 0) !== seenDigest)
      this.#raiseDoubt(
        changedAt,
        `Before log index ${index}, a machine gave another result than its caller got`,
      );
  }

  /** False while the replay of `machine` may still prove wrong. With no argument, the same for any machine. */
  isVerified(machine?: string): boolean {
    if (this.isLeaderless && !this.#doubt) return true;
    return machine === undefined ? this.#unverified.size === 0 : !this.#unverified.has(machine);
  }

  stateReplaced(): void {
    this.#unverified.clear();
    this.#doubt = undefined;
    this.#hasFormat1 = false;
    this.#digestedAt = -Infinity;
  }

  /** Takes a checkpoint if one is due, which depends on the log alone. Call this after each batch. */
  takeIfDue(state: State, index: number): void {
    const { checkpoints, machines } = state;
    if (checkpoints.pending || checkpoints.changedAt <= checkpoints.recordedAt) return;
    const since = this.#digestedAt;
    const behind = this.commitIndex() - index;
    const isFull = checkpoints.fullAt > checkpoints.recordedAt && behind < LARGE_DIGEST_REACH;
    const mayDigest = index - since >= DIGEST_SPACING || behind < DIGEST_SPACING;
    if (mayDigest) this.#digestedAt = index;
    const maxBytes = isFull ? LARGE_STATE_BYTES : SMALL_STATE_BYTES;
    const parts = machines.userMachines().map((hosted) => {
      const { name, checksum, changedAt, bytes } = hosted;
      const isDue = mayDigest && (isFull || changedAt > since) && bytes <= maxBytes;
      return { name, checksum, state: isDue ? digestsOf(hosted, maxBytes) : [] };
    });
    checkpoints.pending = { index, checksum: state.checksum, machines: parts };
  }

  compare({ checkpoints }: State, recorded: Checkpoint): void {
    const { index } = recorded;
    // Two leaders may each write a checkpoint for the same index. The first counts.
    if (checkpoints.pending?.index !== index) return;
    const difference = differenceOf(checkpoints.pending, recorded, checkpoints.recordedAt + 1);
    if (difference && index > this.skipUntil) {
      throw new QuorateError(
        'DIVERGED',
        `${difference} than the log records. If its code has changed, put the old code back, or put the change behind a new "version": ` +
          'the log is intact. If not, its apply or a hook uses a clock, randomness or IO. Correct it, and restart this member with an empty data directory.' +
          (this.#hasFormat1 ? FIRST_CHECKPOINT_CURE : ''),
      );
    }
    checkpoints.pending = null;
    checkpoints.recordedAt = index;
    this.#hasFormat1 = false;
    if (this.#doubt && this.#doubt.index <= index) this.#doubt = undefined;
    for (const [name, needed] of this.#unverified) if (needed <= index) this.#unverified.delete(name);
  }

  /** The leader has found no voter that can confirm the checkpoint at this index. */
  unconfirmed({ checkpoints }: State, index: number): void {
    if (!this.#doubt || checkpoints.pending?.index !== index) return;
    throw new QuorateError(
      'DIVERGED',
      `${this.#doubt.reason}, and the commands from log index ${checkpoints.recordedAt + 1} on have no checkpoint to confirm their replay. ` +
        'Start once with the old code and close it, or put the change behind a new "version": the log is intact. ' +
        `To accept this replay as it is, set skip_checkpoints_until of REPLICA to ${this.#doubt.index}.`,
    );
  }

  #raiseDoubt(index: number, reason: string): void {
    if (index > Math.max(this.skipUntil, this.#doubt?.index ?? 0)) this.#doubt = { index, reason };
  }
}
