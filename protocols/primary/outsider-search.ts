import { formatAddress, sameAddress, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { Search } from '../../lib/core/services.js';

/** One search for members outside the view, who might hold the state or be serving it. */
export class OutsiderSearch {
  readonly search: Search;
  /** Every address that discovery knows has answered or refused. */
  isComplete = false;
  /** The refusals that do not show an empty port. Undefined until all are checked. */
  doubtful: string[] | undefined;
  #isChecking = false;

  constructor(
    private readonly stack: StackBase,
    private readonly progressed: () => void,
  ) {
    this.search = stack.service('discovery').search(() => {
      this.isComplete = true;
      progressed();
    });
  }

  /** A host that has a member in the view is not behind a firewall. Whoever was at `vacated` is known to be dead. */
  checkRefusals(vacated: readonly Address[]): void {
    if (this.#isChecking) return;
    this.#isChecking = true;
    const { stack } = this;
    const { deathProbe } = stack.service('transport');
    const refused = this.search.refused().filter((one) => !vacated.some((other) => sameAddress(one, other)));
    const doubtful: string[] = [];
    let left = refused.length;
    if (left === 0) this.doubtful = doubtful;
    for (const address of refused) {
      deathProbe?.checkRefusal(address, (isFree) => {
        if (!(isFree ?? stack.view?.members.some((member) => member.address.host === address.host)))
          doubtful.push(formatAddress(address));
        if (--left > 0) return;
        this.doubtful = doubtful;
        this.progressed();
      });
    }
  }
}
