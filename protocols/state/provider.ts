import { includesMember, type Member } from '../../lib/core/member.js';
import type { StateHost } from '../../lib/core/services/state-transfer.js';
import type { View } from '../../lib/core/view.js';
import type { Gate } from './gate.js';
import type { Header, Position, StateStack } from './header.js';
import { Provision, type TransferOptions } from './provision.js';

const FIRST_PATIENCE_MS = 250;

interface Request {
  readonly from: Member;
  readonly id: number;
  readonly position: Position;
  /** How long the application gets to finish with what it has been delivered. */
  patienceMs: number;
  isPostponed: boolean;
}

/** Serves the requests for our state, one at a time. */
export class Provider {
  provision: Provision | undefined;
  /** By member, in the order of their arrival. */
  readonly #requests = new Map<string, Request>();

  constructor(
    private readonly stack: StateStack,
    private readonly gate: Gate,
    private readonly options: TransferOptions,
    private readonly proceedSoon: () => void,
  ) {}

  get isIdle(): boolean {
    return this.#requests.size === 0;
  }

  receive(from: Member, header: Header<'request' | 'credit' | 'cancel'>): void {
    const current =
      this.provision?.to.id === from.id && this.provision.id === header.id ? this.provision : undefined;
    if (header.type === 'credit') return current?.credit(header.bytes);
    if (header.type === 'request') {
      const { id, position } = header;
      this.#requests.set(from.id, { from, id, position, patienceMs: FIRST_PATIENCE_MS, isPostponed: false });
    } else {
      if (this.#requests.get(from.id)?.id === header.id) this.#requests.delete(from.id);
      current?.cancel();
    }
    this.proceedSoon();
  }

  view({ together }: View): void {
    for (const { from } of this.#requests.values())
      if (!includesMember(together, from)) this.#requests.delete(from.id);
    if (this.provision && !includesMember(together, this.provision.to)) this.provision.cancel();
  }

  /** Call it only while the gate is open. */
  serveNext(host: StateHost): void {
    const { gate, stack, options } = this;
    const request = [...this.#requests.values()].find(
      ({ isPostponed, position }) => !isPostponed && gate.hasReached(position),
    );
    if (!request) return;
    gate.shut();
    const provision = new Provision(stack, request.from, request.id, options, gate.position, () => {
      patience.cancel();
      this.provision = undefined;
      if (!request.isPostponed && this.#requests.get(request.from.id) === request)
        this.#requests.delete(request.from.id);
      gate.open();
      this.proceedSoon();
    });
    const patience = stack.env.clock.after(request.patienceMs, () => {
      if (!provision.hasBegun && request.patienceMs < options.timeout) this.#postpone(request, provision);
    });
    this.provision = provision;
    host.provide(provision);
  }

  /** The application may be waiting for something that the gate holds, such as the reply to a call. */
  #postpone(request: Request, provision: Provision): void {
    const resume = (): void => {
      timer.cancel();
      request.isPostponed = false;
      this.proceedSoon();
    };
    // One that is never idle while messages flow needs the gate shut for longer.
    const timer = this.stack.env.clock.after(request.patienceMs, () => {
      request.patienceMs *= 2;
      resume();
    });
    request.isPostponed = true;
    provision.onLateBegin = resume;
    provision.cancel();
  }
}
