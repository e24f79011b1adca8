import { comparePositions } from '../storage/position.js';
import type { Context } from './context.js';
import type { Sender } from './messages.js';
import { haveSameNames, isQuorum, majorityOf, VACANT, type Voter, type Configuration } from './voters.js';

/** What each member that backs a candidate said of itself, by name. */
export type Supporters = Map<string, Sender>;

/** Who may stand and whose support counts: the voters, or the listed founders while there are none. */
export class Franchise {
  constructor(private readonly context: Context) {}

  get mayStand(): boolean {
    const { seated, isVoter, isObserver, founders, stack, bootstrap, commitMark, rivalry, helm } =
      this.context;
    if (!seated) return bootstrap.isWilling && founders.includes(stack.name);
    // A helm seats an observer only when nobody else has its entries.
    return isVoter && (!isObserver || helm !== undefined) && !commitMark.isAheadOfLog && !rivalry.isOutranked;
  }

  /** The voters that this member would found a cluster with, if its log is empty. */
  get proposedFounders(): readonly string[] {
    return this.context.history.voters ? [] : this.context.founders;
  }

  ownSupport(): Supporters {
    return new Map([[this.context.stack.name, this.context.from]]);
  }

  mayFoundWith(name: string, founders: readonly string[]): boolean {
    const { founders: ours, stack, bootstrap } = this.context;
    if (!ours.includes(stack.name)) return false;
    if (haveSameNames(founders, ours)) return bootstrap.isWilling;
    stack.drop(
      `a request from ${name} to found a cluster of ${founders.join(',')}, where we list ${ours.join(',')}. Give all the same "members".`,
    );
    return false;
  }

  /**
   * A voter whose log may be short cannot vouch that the candidate has all that was committed, so it takes a majority
   * of the others. Or it takes every voter: then nobody has more than the candidate, as after a power cut at all.
   */
  isMajority(supporters: Supporters): boolean {
    const { seated, founders, bootstrap, integrity, electorate } = this.context;
    if (!seated)
      return (
        bootstrap.isWilling &&
        founders.filter((name) => supporters.has(name)).length >= majorityOf(founders.length)
      );
    const supports = (seat: Voter): boolean => this.#isValid(supporters.get(seat.name), seat);
    if (isQuorum(electorate, (seat) => supports(seat) && this.#isWhole(supporters.get(seat.name) as Sender)))
      return true;
    // An older copy may date from before the others were added.
    if (seated.seats.length === 1 && integrity.isStarting) return false;
    return isQuorum(seated, supports) && seated.seats.every((seat) => seat.disk === VACANT || supports(seat));
  }

  awaitsFounders(supporters: Supporters): boolean {
    const { seated, bootstrap } = this.context;
    return !seated && bootstrap.obstacle((name) => supporters.has(name)) !== undefined;
  }

  /** The first entry of the cluster that an elected member founds, unless there is one already. */
  founding(supporters: Supporters): Configuration | undefined {
    const { context } = this;
    if (context.seated) return undefined;
    return context.fork(
      context.founders.map((name) => ({ name, disk: supporters.get(name)?.disk ?? VACANT })),
    );
  }

  #isWhole(support: Sender): boolean {
    return support.whole && this.context.commitMark.acknowledgements.lostBy(support) === undefined;
  }

  /** A supporter that knows of a commit beyond our log proves that some voter has lost it. */
  #isValid(support: Sender | undefined, { disk }: Voter): boolean {
    const { history, lineage } = this.context;
    if (support?.disk !== disk) return false;
    const isOfParent = ![lineage.clusterId, ''].includes(support.lineage.clusterId);
    return isOfParent || comparePositions(support.committed, history.log.last) <= 0;
  }
}
