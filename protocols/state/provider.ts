import { includesMember, type Member } from '../../lib/core/member.js';
import type { StateHost } from '../../lib/core/services/state-transfer.js';
import type { View } from '../../lib/core/view.js';
import type { Barrier } from './barrier.js';
import type { Header, MulticastDigest, StateStack } from './header.js';
import { OutgoingTransfer, type TransferOptions } from './outgoing-transfer.js';

const FIRST_IDLE_WAIT_MS = 250;

interface Request {
  readonly from: Member;
  readonly id: number;
  readonly digest: MulticastDigest;
  /** How long to wait for the application to process what has been delivered to it. */
  idleWaitMs: number;
  isPostponed: boolean;
}

/** Serves other members' requests for our state, one at a time. */
export class StateProvider {
  transfer: OutgoingTransfer | undefined;
  /** By member, in the order of their arrival. */
  readonly #requests = new Map<string, Request>();

  constructor(
    private readonly stack: StateStack,
    private readonly barrier: Barrier,
    private readonly options: TransferOptions,
    private readonly proceedSoon: () => void,
  ) {}

  get isIdle(): boolean {
    return this.#requests.size === 0;
  }

  receive(from: Member, header: Header<'request' | 'credit' | 'cancel'>): void {
    const current =
      this.transfer?.to.id === from.id && this.transfer.id === header.id ? this.transfer : undefined;
    if (header.type === 'credit') return current?.credit(header.bytes);
    if (header.type === 'request') {
      const { id, digest } = header;
      this.#requests.set(from.id, { from, id, digest, idleWaitMs: FIRST_IDLE_WAIT_MS, isPostponed: false });
    } else {
      if (this.#requests.get(from.id)?.id === header.id) this.#requests.delete(from.id);
      current?.cancel();
    }
    this.proceedSoon();
  }

  view({ together }: View): void {
    for (const { from } of this.#requests.values())
      if (!includesMember(together, from)) this.#requests.delete(from.id);
    if (this.transfer && !includesMember(together, this.transfer.to)) this.transfer.cancel();
  }

  /** Call it only while the barrier is open. */
  serveNext(host: StateHost): void {
    const { barrier, stack, options } = this;
    const request = [...this.#requests.values()].find(
      ({ isPostponed, digest }) => !isPostponed && barrier.hasReached(digest),
    );
    if (!request) return;
    barrier.close();
    const transfer = new OutgoingTransfer(stack, request.from, request.id, options, barrier.digest, () => {
      idleTimer.cancel();
      this.transfer = undefined;
      if (!request.isPostponed && this.#requests.get(request.from.id) === request)
        this.#requests.delete(request.from.id);
      barrier.open();
      this.proceedSoon();
    });
    const idleTimer = stack.env.clock.after(request.idleWaitMs, () => {
      if (!transfer.hasBegun && request.idleWaitMs < options.timeout) this.#postpone(request, transfer);
    });
    this.transfer = transfer;
    host.provide(transfer);
  }

  /**
   * Opens the barrier for a while. The application may be waiting for a message that it holds, such as the reply to a
   * call.
   */
  #postpone(request: Request, transfer: OutgoingTransfer): void {
    const resume = (): void => {
      timer.cancel();
      request.isPostponed = false;
      this.proceedSoon();
    };
    // An application that is never idle while messages flow needs the barrier closed for longer.
    const timer = this.stack.env.clock.after(request.idleWaitMs, () => {
      request.idleWaitMs *= 2;
      resume();
    });
    request.isPostponed = true;
    transfer.onLateBegin = resume;
    transfer.cancel();
  }
}
