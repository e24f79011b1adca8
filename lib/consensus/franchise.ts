import type { Context } from './context.js';
import type { Sender } from './messages.js';
import { haveSameNames, isQuorum, majorityOf, VACANT, type Voters } from './voters.js';

/** The disk of each member that backs a candidate, by name. */
export type Supporters = Map<string, string>;

/** Who may stand and whose support counts: the voters, or the listed founders while there are none. */
export class Franchise {
  /** Once an empty member has heard of a cluster, it takes no part in founding another. */
  sawCluster = false;
  #foundingMajorityAt: number | undefined;

  constructor(private readonly context: Context) {}

  get mayStand(): boolean {
    const { seated, isVoter, isObserver, founders, stack } = this.context;
    return seated ? isVoter && !isObserver : !this.sawCluster && founders.includes(stack.name);
  }

  /** The voters that this member would found a cluster with, if its log is empty. */
  get proposedFounders(): readonly string[] {
    return this.context.history.voters ? [] : this.context.founders;
  }

  heardFrom({ lineage }: Sender): void {
    if (lineage.established && lineage.clusterId !== this.context.lineage.clusterId) this.sawCluster = true;
  }

  ownSupport(): Supporters {
    return new Map([[this.context.stack.name, this.context.storage.diskId]]);
  }

  mayFoundWith(name: string, founders: readonly string[]): boolean {
    const { founders: ours, stack } = this.context;
    if (!ours.includes(stack.name)) return false;
    if (haveSameNames(founders, ours)) return !this.sawCluster;
    stack.drop(
      `a request from ${name} to found a cluster of ${founders.join(',')}, where we list ${ours.join(',')}. Give all the same "members".`,
    );
    return false;
  }

  isMajority(supporters: Supporters): boolean {
    const { seated, founders } = this.context;
    if (seated) return isQuorum(seated, ({ name, disk }) => supporters.get(name) === disk);
    return (
      !this.sawCluster &&
      founders.filter((name) => supporters.has(name)).length >= majorityOf(founders.length)
    );
  }

  /** One that is missing may be about to start, or may hold the cluster that the rest of us have lost. */
  awaitsFounders(supporters: Supporters): boolean {
    const { seated, founders, stack, options } = this.context;
    if (seated || founders.every((name) => supporters.has(name))) return false;
    this.#foundingMajorityAt ??= stack.env.clock.now();
    return stack.env.clock.now() - this.#foundingMajorityAt < options.founding_wait;
  }

  /** The first entry of the cluster that an elected member founds, unless there is one already. */
  founding(supporters: Supporters): Voters | undefined {
    const { context } = this;
    if (context.seated) return undefined;
    return context.fork(context.founders.map((name) => ({ name, disk: supporters.get(name) ?? VACANT })));
  }
}
