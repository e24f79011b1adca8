import type { Page } from './page.js';

export type Node = Branch | Page;

const CHILDREN = { min: 16, max: 64 };

/** An inner node of the B+tree. Its children are all pages, or all branches. */
export class Branch {
  constructor(
    /** Separator i is above every key of child i, and not above any of child i + 1. */
    readonly separators: string[],
    readonly children: Node[],
  ) {}

  get isOverfull(): boolean {
    return this.children.length > CHILDREN.max;
  }

  get isUnderfull(): boolean {
    return this.children.length < CHILDREN.min;
  }

  /** The index of the child where this key belongs. */
  indexOf(key: string): number {
    const { separators } = this;
    let low = 0;
    for (let high = separators.length; low < high;) {
      const middle = (low + high) >> 1;
      if (key < (separators[middle] as string)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Splits and merges the nodes on the way to this key, from the page upwards. */
  rebalance(key: string): void {
    const { separators, children } = this;
    let index = this.indexOf(key);
    const changed = children[index] as Node;
    if (changed instanceof Branch) changed.rebalance(key);
    if (changed.isUnderfull && children.length > 1) {
      index = Math.max(index - 1, 0);
      const [lower, upper] = [children[index] as Node, children[index + 1] as Node];
      if (!lower.merge(separators[index] as string, upper as Branch & Page)) return;
      separators.splice(index, 1);
      children.splice(index + 1, 1);
    }
    const child = children[index] as Node;
    if (!child.isOverfull) return;
    const [separator, upper] = child.split();
    separators.splice(index, 0, separator);
    children.splice(index + 1, 0, upper);
  }

  split(): [separator: string, upper: Branch] {
    const half = this.children.length >> 1;
    const upper = new Branch(this.separators.splice(half), this.children.splice(half));
    return [this.separators.pop() as string, upper];
  }

  merge(separator: string, upper: Branch): boolean {
    this.separators.push(separator, ...upper.separators);
    this.children.push(...upper.children);
    return true;
  }
}
