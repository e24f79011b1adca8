import type { Errand, Wish } from '../core/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Verdict } from './voter-changes.js';

interface Pending extends Errand {
  wish: Wish;
  sent: boolean;
  obstacle: string;
  /** The leader has met it, and this member's own log says so from this index on. */
  metAt?: number;
  ended(denial?: QuorateError): void;
}

/** The way to the present leader. */
export interface Petition {
  readonly leader: string;
  ask(id: number, wish: Wish): void;
}

/** This member's wishes. A leader keeps no record of them, so each is put again until it has an end. */
export class Errands {
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;

  add(wish: Wish, ended: (denial?: QuorateError) => void): Errand {
    const id = ++this.#lastId;
    const cancel = (): void => void this.#pending.delete(id);
    const errand: Pending = {
      wish,
      sent: false,
      obstacle: 'a leader that a majority follows',
      ended,
      cancel,
    };
    this.#pending.set(id, errand);
    return errand;
  }

  pursue(petition: Petition | undefined, committed: number): void {
    for (const [id, errand] of this.#pending) {
      if (errand.metAt !== undefined && errand.metAt <= committed) this.#end(errand);
      if (errand.metAt !== undefined || !petition) continue;
      if (errand.wish.name === '') errand.wish = { ...errand.wish, name: petition.leader };
      errand.sent = true;
      petition.ask(id, errand.wish);
    }
  }

  onVerdict(id: number, { kind, reason }: Verdict, votersIndex: number, committed: number): void {
    const errand = this.#pending.get(id);
    if (!errand) return;
    if (kind === 'denied') this.#end(errand, new QuorateError('CHANGE_REFUSED', reason));
    else if (kind === 'waiting') errand.obstacle = reason;
    else if (votersIndex <= committed) this.#end(errand);
    else errand.metAt = votersIndex;
  }

  #end(errand: Pending, denial?: QuorateError): void {
    errand.cancel();
    errand.ended(denial);
  }
}
