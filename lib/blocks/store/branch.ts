import { Page } from './page.js';
import { Span } from './span.js';

export type Node = Branch | Page;

const CHILDREN = { min: 16, max: 64 };

/** An inner node of the B+tree. Its children are all pages, or all branches. */
export class Branch {
  constructor(
    readonly children: Node[],
    /** Keys with no values. Separator i is above every key of child i, and not above any of child i + 1. */
    readonly separators = new Page(),
  ) {}

  get isOverfull(): boolean {
    return this.children.length > CHILDREN.max;
  }

  get isUnderfull(): boolean {
    return this.children.length < CHILDREN.min;
  }

  /** The index of the child where this key belongs. `known` is as for `Page.search`. */
  indexOf(key: Span, known = 0): number {
    const found = this.separators.search(key, known);
    return found < 0 ? ~found : found + 1;
  }

  /** Splits and merges the nodes on the way to this key, from the page upwards. */
  rebalance(key: Span): void {
    const { separators, children } = this;
    let index = this.indexOf(key);
    const changed = children[index] as Node;
    if (changed instanceof Branch) changed.rebalance(key);
    if (changed.isUnderfull && children.length > 1) {
      index = Math.max(index - 1, 0);
      const [lower, upper] = [children[index] as Node, children[index + 1] as Node];
      if (!lower.merge(separators.keyAt(index), upper as Branch & Page)) return;
      separators.remove(index);
      children.splice(index + 1, 1);
    }
    if (children[index]?.isOverfull) this.splitChild(index);
  }

  splitChild(index: number): void {
    const [separator, upper] = (this.children[index] as Node).split();
    this.#insertSeparator(index, separator);
    this.children.splice(index + 1, 0, upper);
  }

  split(): [separator: Span, upper: Branch] {
    const half = this.children.length >> 1;
    const upper = new Branch(this.children.splice(half), this.separators.splitAt(half));
    const separator = Span.of(this.separators.keyAt(half - 1).toBuffer());
    this.separators.remove(half - 1);
    return [separator, upper];
  }

  merge(separator: Span, upper: Branch): boolean {
    this.#insertSeparator(this.separators.count, separator);
    this.separators.append(upper.separators);
    this.children.push(...upper.children);
    return true;
  }

  #insertSeparator(index: number, separator: Span): void {
    this.separators.put(~index, separator, Span.EMPTY, Span.EMPTY);
  }
}
