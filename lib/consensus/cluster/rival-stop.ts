import { QuorateError } from '../../core/errors.js';
import type { Member } from '../../core/member.js';
import type { AtomicRecord } from '../../storage/types.js';
import type { NodeEnv } from '../io/node-env.js';
import type { Peers } from '../io/peers.js';

/** How long a member of the losing cluster stays open at most, so that its peers and the rival hear from it. */
const LINGER_MS = 3000;

const SAVE_DATA = 'To save it, run "quorate backup --local"';

/** The error of a member whose directory says that its cluster lost to a rival. */
export const rivalError = (reason: string): QuorateError =>
  new QuorateError(
    'RIVAL_CLUSTER',
    `${reason} This member's data is untouched. To join the other cluster, empty its data directory. ${SAVE_DATA}, after removing the file "stopped" from that directory and starting the member where it cannot reach the other.`,
  );

/** Stops a member whose cluster has lost to a rival. The member keeps its data, and tells the rest of its cluster. */
export class RivalStop {
  /** Why this member has stopped serving for good. */
  error: QuorateError | undefined;
  #reason = '';
  #isMarked = false;
  #mayClose = false;
  /** Only this member has stopped, and its cluster goes on. */
  #isAlone = false;

  /**
   * `stopMark` is undefined if the data is in memory. Once `stopped` is called, the member must
   * neither lead nor follow.
   */
  constructor(
    private readonly env: NodeEnv,
    private readonly peers: Peers,
    private readonly stopMark: AtomicRecord | undefined,
    private readonly stopped: (error: QuorateError) => void,
  ) {}

  /** What the operator can do with a member that stays open. */
  get cure(): string {
    return `${SAVE_DATA}. To join the other cluster, ${this.stopMark ? 'empty its data directory' : 'restart it'}.`;
  }

  stopAlone(reason: string): void {
    this.#isAlone = true;
    this.stop(reason);
  }

  /** Stops this member alone, for a reason other than a rival. It stays open. */
  stopWith(error: QuorateError): void {
    this.#isAlone = true;
    this.error = error;
    this.env.logger.error({}, error.message);
    this.stopped(error);
  }

  stop(reason: string): void {
    const { env, stopMark } = this;
    if (this.error) return;
    this.#reason = reason;
    if (stopMark) {
      this.error = rivalError(reason);
      // Without the stop mark, a restarted member would serve until it met the rival again.
      stopMark.write(Buffer.from(reason), () => {
        this.#isMarked = true;
        if (this.#mayClose) this.closeOnceMarked();
      });
      env.clock.after(this.#isAlone ? 0 : LINGER_MS, () => this.closeOnceMarked());
    } else {
      // The member stays open, because its memory is the only place where the data is.
      this.error = new QuorateError(
        'RIVAL_CLUSTER',
        `${reason} This member still holds its data. ${this.cure}`,
      );
      env.logger.error({}, this.error.message);
    }
    this.stopped(this.error);
    for (const peer of this.peers.all()) this.tell(peer);
  }

  /** Tells a member of our cluster that the cluster has stopped. */
  tell(peer: Member): void {
    if (!this.#isAlone) this.peers.send(peer, { type: 'stop', from: this.peers.from, reason: this.#reason });
  }

  /** Closes the member with the error, as soon as the stop mark is on disk. */
  closeOnceMarked(): void {
    this.#mayClose = true;
    if (this.#isMarked) this.env.fail(this.error);
  }
}
