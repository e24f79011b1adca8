import { QuorateError } from '../../lib/core/errors.js';
import type { Digest } from '../../lib/core/replication.js';
import { partOf, type Checkpoint } from './checkpoint.js';
import type { Hosted } from './machines.js';
import type { State } from './state.js';

/** A replica that is further behind than this digests states only once in so many entries, to keep a replay fast. */
const DIGEST_SPACING = 1000;

const diverged = (difference: string): QuorateError =>
  new QuorateError(
    'DIVERGED',
    `${difference} than the log records. If its code has changed, put the old code back, or put the change behind a new "version": ` +
      'the log is intact. If not, its apply uses a clock, randomness or IO. Correct it, and restart this member with an empty data directory.',
  );

function compareStates(name: string, index: number, own: Digest | null, recorded: Digest | null): void {
  if (own && own.format === recorded?.format && own.value !== recorded.value)
    throw diverged(`Machine "${name}" had another state at log index ${index}`);
}

/** `from` is the first index that no earlier checkpoint covers. */
function compareCheckpoints(own: Checkpoint, recorded: Checkpoint, from: number): void {
  const range = `between log index ${from} and ${own.index}`;
  for (const { name, checksum, state } of own.machines) {
    const right = partOf(recorded, name);
    if (!right) continue;
    if (right.checksum !== checksum)
      throw diverged(`Machine "${name}" gave other results or events ${range}`);
    compareStates(name, own.index, state, right.state);
  }
  if (own.checksum === recorded.checksum) return;
  throw diverged(
    `Machine ${own.machines.map(({ name }) => `"${name}"`).join(' or ')} gave other results ${range}`,
  );
}

/** Takes this replica's checkpoints, and stops it if one differs from that in the log. */
export class Verifier {
  /** By machine, the index that a checkpoint must reach to vouch for a replay. Code may have changed since that first ran. */
  readonly #unverified = new Map<string, number>();
  /** By machine, the latest digest in the log that a replay has passed without comparing. */
  readonly #deferred = new Map<
    string,
    { readonly index: number; readonly version: number; readonly digest: Digest }
  >();
  /** The machines' versions at the pending checkpoint, if that was taken without digests. */
  #undigested: ReadonlyMap<string, number> | undefined;
  /** The index of the last checkpoint that was taken with digests. */
  #digestedAt = 0;

  constructor(
    private readonly commitIndex: () => number,
    private readonly skipUntil: number,
  ) {}

  replayed({ name, changedAt }: Hosted): void {
    this.#unverified.set(name, changedAt);
  }

  /** False while a replay of that machine, or with no name of any, may yet turn out wrong. */
  isVerified(machine?: string): boolean {
    if (machine === undefined) return this.#unverified.size + this.#deferred.size === 0;
    return !this.#unverified.has(machine) && !this.#deferred.has(machine);
  }

  stateReplaced(): void {
    this.#unverified.clear();
    this.#deferred.clear();
    this.#undigested = undefined;
    this.#digestedAt = 0;
  }

  /** Call it after each entry. Whether it takes one depends on the log alone. */
  takeIfDue(state: State, index: number): void {
    const { checkpoints, machines } = state;
    if (checkpoints.pending || checkpoints.changedAt <= checkpoints.recordedAt) return;
    const since = this.#digestedAt;
    const mayDigest = index - since >= DIGEST_SPACING || this.commitIndex() - index < DIGEST_SPACING;
    if (mayDigest) this.#digestedAt = index;
    const users = machines.ofUsers();
    this.#undigested = mayDigest ? undefined : new Map(users.map(({ name, version }) => [name, version]));
    const parts = users.map(({ name, checksum, changedAt, machine, version }) => {
      const isDigested = mayDigest && (changedAt > since || checkpoints.recordedAt === 0);
      return { name, checksum, state: (isDigested ? machine.digest?.(version) : null) ?? null };
    });
    checkpoints.pending = { index, checksum: state.checksum, machines: parts };
  }

  compare({ checkpoints, machines }: State, recorded: Checkpoint): void {
    const { index } = recorded;
    // Two leaders may each write one for the same index. The first counts.
    if (checkpoints.pending?.index !== index) return;
    const isCompared = index > this.skipUntil;
    if (isCompared) compareCheckpoints(checkpoints.pending, recorded, checkpoints.recordedAt + 1);
    checkpoints.pending = null;
    checkpoints.recordedAt = index;

    for (const [name, needed] of this.#unverified) {
      if (needed > index) continue;
      this.#unverified.delete(name);
      const [version, digest] = [this.#undigested?.get(name), partOf(recorded, name)?.state];
      if (!isCompared || !version || !digest) continue;
      const { changedAt } = machines.used.get(name) as Hosted;
      if (changedAt > index) this.#unverified.set(name, changedAt);
      else this.#deferred.set(name, { index, version, digest });
    }
  }

  /** Call it whenever a replay pauses, and when it ends. A machine that has changed meanwhile has a later checkpoint. */
  compareDeferred({ machines }: State): void {
    if (this.#deferred.size === 0) return;
    for (const [name, { index, version, digest }] of this.#deferred) {
      const hosted = machines.used.get(name) as Hosted;
      if (hosted.changedAt <= index && hosted.version === version)
        compareStates(name, index, hosted.machine.digest?.(version) ?? null, digest);
    }
    this.#deferred.clear();
  }
}
