import type { Crew, Helm, Wish } from '../../lib/core/consensus.js';
import type { StackBase } from '../../lib/core/layer.js';

/** With fewer, one side of a split could shrink until it alone was a majority of very little. */
const FEWEST_AFTER_SUSPICION = 3;

const add = (name: string): Wish => ({ kind: 'add', name });
const remove = (name: string): Wish => ({ kind: 'remove', name });

/** Makes the voters follow the view. Every change still needs a majority of the voters before it. */
export class ViewHelm implements Helm {
  constructor(
    private readonly stack: StackBase,
    private readonly maxVoters: number,
    readonly whyUnfounded: () => string,
  ) {}

  hasRoomAmong(voters: readonly string[]): boolean {
    return voters.length < this.maxVoters;
  }

  present(): string[] {
    return this.stack.view?.members.map(({ name }) => name) ?? [];
  }

  changes({ leader, voters, learners, leaving }: Crew): Wish[] {
    const inView = this.present();
    const staying = inView.filter((name) => !leaving.has(name));
    const stayingVoters = staying.filter((name) => voters.includes(name));
    const suspects = voters.filter((name) => !inView.includes(name) && !leaving.has(name));
    const leavers = voters.filter((name) => leaving.has(name));

    // Without a leaver, the rest might not outnumber the suspects, and the group would end with its close.
    const mayShrink = voters.length > FEWEST_AFTER_SUSPICION || leavers.length > 0;
    const newcomers =
      stayingVoters.length < this.maxVoters ? staying.filter((name) => learners.includes(name)) : [];
    const surplus = stayingVoters.slice(this.maxVoters).filter((name) => name !== leader);
    return [
      ...(mayShrink ? suspects.map(remove) : []),
      ...newcomers.map(add),
      ...leavers.map(remove),
      ...surplus.map(remove),
    ];
  }
}
