import { describeUnanswered } from '../../lib/consensus/cluster/bootstrap.js';
import { formatAddress, sameAddress, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Search } from '../../lib/core/services/discovery.js';

/** An obstacle that passes by itself, and is not worth a warning. */
export const LISTENING = 'The members are listening for an existing one.';

/** The results of earlier polls' searches. They are kept because a search that has just begun has no results yet. */
export class SearchHistory {
  /** The addresses that had not answered the latest search after at least one tick. */
  unanswered: string[] = [];
  /** The two latest searches before a recovery. The older search has had time to resolve its host names. */
  #recent: Search[] = [];

  remember(search: Search): void {
    if (search !== this.#recent.at(-1)) this.#recent = [...this.#recent.slice(-1), search];
  }

  /** Whether discovery lists any of these addresses, so that members outside the view would contact it. */
  listsAny(addresses: readonly Address[]): boolean {
    return this.#recent.some(
      (search) =>
        search.isOpenEnded ||
        search.asked().some((asked) => addresses.some((one) => sameAddress(one, asked))),
    );
  }
}

/** One search for members outside the view, which might hold the state or be serving it. */
export class OutsiderSearch {
  readonly search: Search;
  /** Every address that discovery knows has answered or refused. */
  #isComplete = false;
  /**
   * `doubtful`: the refusing addresses that may still hide a member. `left`: how many refusals are still being checked.
   */
  #refusals: { readonly doubtful: string[]; left: number } | undefined;

  constructor(
    private readonly stack: StackBase,
    readonly history: SearchHistory,
    private readonly poll: {
      /** Whether someone has answered who is not in the view. */
      sawOutsider(): boolean;
      progressed(): void;
    },
  ) {
    this.search = stack.service('discovery').search(() => {
      this.#isComplete = true;
      poll.progressed();
    });
  }

  get isUnderWay(): boolean {
    return !this.#isComplete || Boolean(this.#refusals?.left);
  }

  /** Why outsiders cannot be ruled out yet. With `isFoundingForced`, silent addresses are no obstacle. */
  obstacle(wayOut: string, isFoundingForced = false): string | undefined {
    if (this.poll.sawOutsider()) return 'Some members are not in the view.';
    if (this.#isComplete || isFoundingForced) return undefined;
    const { unanswered } = this.history;
    return unanswered.length > 0 ? `${describeUnanswered(unanswered)} ${wayOut}` : LISTENING;
  }

  /** Checks the addresses that refused, once the search is complete. `vacated` are the addresses of dead members. */
  obstacleInRefusals(vacated: readonly Address[], wayOut: string): string | undefined {
    const { doubtful, left } = this.#refusals ?? this.#checkRefusals(vacated);
    if (doubtful[0]) return `A member may be behind the refusal from ${doubtful[0]}. ${wayOut}`;
    return left > 0 ? LISTENING : undefined;
  }

  #checkRefusals(vacated: readonly Address[]): { readonly doubtful: string[]; left: number } {
    const { stack } = this;
    const refused = this.search.refused().filter((one) => !vacated.some((other) => sameAddress(one, other)));
    const refusals = (this.#refusals = { doubtful: new Array<string>(), left: refused.length });
    for (const address of refused) {
      stack.service('transport').deathProbe?.checkRefusal(address, (isFree) => {
        // A port on another host cannot be checked. Trust the refusal if that host has a member in
        // the view, which suggests that no firewall is in the way.
        if (!(isFree ?? stack.view?.members.some((member) => member.address.host === address.host)))
          refusals.doubtful.push(formatAddress(address));
        if (--refusals.left === 0) this.poll.progressed();
      });
    }
    return refusals;
  }
}
