import { describeUnanswered } from '../../lib/consensus/cluster/bootstrap.js';
import { formatAddress, sameAddress, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Search } from '../../lib/core/services/discovery.js';

/** An obstacle that passes by itself, and is not worth a warning. */
export const LISTENING = 'The members are listening for an existing one.';

/** What the searches of earlier polls have shown. A search that has only just begun has shown nothing yet. */
export class SearchHistory {
  /** What the latest search still lacked when it had had a tick's time. */
  unanswered: string[] = [];
  /** The two latest before a recovery. The older has had time to look its names up. */
  #recent: Search[] = [];

  remember(search: Search): void {
    if (search !== this.#recent.at(-1)) this.#recent = [...this.#recent.slice(-1), search];
  }

  /** Whether discovery lists one of these addresses, so that other members would call it. */
  listsAny(addresses: readonly Address[]): boolean {
    return this.#recent.some(
      (search) =>
        search.isOpenEnded ||
        search.asked().some((asked) => addresses.some((one) => sameAddress(one, asked))),
    );
  }
}

/** One search for members outside the view, who might hold the state or be serving it. A view alone cannot rule them out. */
export class OutsiderSearch {
  readonly search: Search;
  /** Every address that discovery knows has answered or refused. */
  #isComplete = false;
  /** The refusals that do not show an empty port, and how many are still being checked. */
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

  /** `isFoundingForced`: the operator has asked to go without those who are silent. */
  obstacle(wayOut: string, isFoundingForced = false): string | undefined {
    if (this.poll.sawOutsider()) return 'Some members are not in the view.';
    if (this.#isComplete || isFoundingForced) return undefined;
    const { unanswered } = this.history;
    return unanswered.length > 0 ? `${describeUnanswered(unanswered)} ${wayOut}` : LISTENING;
  }

  /** For a complete search. Whoever was at `vacated` is known to be dead. */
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
        // Another host that has a member in the view is not behind a firewall.
        if (!(isFree ?? stack.view?.members.some((member) => member.address.host === address.host)))
          refusals.doubtful.push(formatAddress(address));
        if (--refusals.left === 0) this.poll.progressed();
      });
    }
    return refusals;
  }
}
