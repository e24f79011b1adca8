import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { View } from '../../../core/view.js';

/**
 * A set of broadcasts: those of each member of a view up to its `seq`, and all those of members that left before it.
 * Servers get the broadcasts of different senders in different orders, so no single number can say what a client has.
 */
export interface Cursor {
  readonly view: number;
  /** Empty if this member does not know the view. */
  readonly seqs: ReadonlyMap<string, number>;
}

const KEPT_VIEWS = 64;
const RADIX = 36;

/* An offset is a cursor as text: the view's number, a hash of its id, and a seq for each member, in the view's order. */
const OFFSET = /^(([\da-z]{1,10})-[\da-z]{1,7}):([\da-z.]{0,8192})$/;
const MARK = /^~[\w-]{8}[\da-z]{1,11}$/;

/** A client takes any string at the end of an event for its offset, and the application's own strings may repeat. */
export const isOffsetOrMark = (text: unknown): boolean =>
  typeof text === 'string' && (OFFSET.test(text) || MARK.test(text));

/** Whether `a` has every broadcast that `b` has. */
export const covers = (a: Cursor, b: Cursor): boolean =>
  a.view >= b.view && [...b.seqs].every(([id, seq]) => (a.seqs.get(id) ?? seq) >= seq);

/** How far this member has come in each member's broadcasts. */
export class VectorClock {
  /** The ids of the members of recent views, oldest view first. */
  readonly #views = new Map<string, readonly string[]>();
  readonly #seqs = new Map<string, number>();
  #key = '';
  #members: readonly string[] = [];
  #view = 0;
  #offset: string | undefined;
  readonly #markPrefix = `~${randomBytes(6).toString('base64url')}`;
  #marks = 0;

  /** Until then, the offset does not move. */
  get hasView(): boolean {
    return this.#members.length > 0;
  }

  get view(): number {
    return this.#view;
  }

  get offset(): string {
    return (this.#offset ??= `${this.#key}:${this.#members.map((id) => this.#seqs.get(id)?.toString(RADIX)).join('.')}`);
  }

  get cursor(): Cursor {
    return { view: this.#view, seqs: new Map(this.#members.map((id) => [id, this.seqOf(id)])) };
  }

  /** Stands in for an offset, and is no cursor. A client takes it to other members, so none gives the same. */
  mark(): string {
    return this.#markPrefix + (++this.#marks).toString(RADIX);
  }

  install({ id, number, members }: View): void {
    this.#view = number;
    this.#key = `${number.toString(RADIX)}-${crc32(id).toString(RADIX)}`;
    this.#members = members.map((member) => member.id);
    this.#offset = undefined;
    this.#views.set(this.#key, this.#members);
    if (this.#views.size <= KEPT_VIEWS) return;
    this.#views.delete(this.#views.keys().next().value as string);
    const known = new Set([...this.#views.values()].flat());
    for (const member of this.#seqs.keys()) if (!known.has(member)) this.#seqs.delete(member);
  }

  seqOf(id: string): number {
    return this.#seqs.get(id) ?? 0;
  }

  advance(id: string, seq: number): void {
    this.#seqs.set(id, seq);
    this.#offset = undefined;
  }

  /** The text may come from a client. Undefined if it is no offset. */
  parse(offset: string): Cursor | undefined {
    const [, key, view, list] = OFFSET.exec(offset) ?? [];
    if (key === undefined || view === undefined || list === undefined) return undefined;
    const members = this.#views.get(key) ?? [];
    const seqs = list.split('.', members.length);
    return {
      view: parseInt(view, RADIX),
      seqs: new Map(members.map((id, place) => [id, parseInt(seqs[place] || '0', RADIX)])),
    };
  }
}
