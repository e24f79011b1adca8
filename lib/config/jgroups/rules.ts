/** The types and helpers that table.ts is written with. Each `why` and `instead` completes a sentence of a note or an error. */

/** What becomes of a JGroups protocol. */
export type Outcome =
  | { readonly kind: 'becomes'; readonly layer: string; readonly why?: string }
  | { readonly kind: 'absorbed'; readonly layers: readonly string[]; readonly why: string }
  | { readonly kind: 'left out'; readonly why: string }
  | { readonly kind: 'security' }
  | { readonly kind: 'refused'; readonly why: string; readonly instead: string };

export type AttributeRule =
  /** Sets an option of the layers that take the protocol's job. */
  | { readonly kind: 'carried'; readonly option: string; readonly zeroIsUnset: boolean }
  /** Has no option of the same meaning: an adjustment works one out from it. */
  | { readonly kind: 'input' }
  | { readonly kind: 'left out'; readonly why: string }
  | { readonly kind: 'refused'; readonly instead: string };

export type Attributes = Readonly<Record<string, AttributeRule>>;

export interface Protocol {
  readonly outcome: Outcome;
  /** Every attribute that any release has had, since any other is a mistake. `'any'` where the list is open. */
  readonly attributes: Attributes | 'any';
  /** JGroups' defaults by option, where a file that relies on them would not work with ours. */
  readonly defaults?: Readonly<Record<string, string | number>>;
  /** The property that JGroups reads for an attribute, even if no placeholder names it. */
  readonly properties?: Readonly<Record<string, string>>;
  /** The same for names that are read from the environment too. The first that has a value counts. */
  readonly variables?: Readonly<Record<string, readonly string[]>>;
}

/** Takes names that white space separates. */
export const each = <Value>(names: string, value: Value): Record<string, Value> =>
  Object.fromEntries(names.match(/\S+/g)?.map((name) => [name, value]) ?? []);

/** The dotted attributes of one part of a protocol. */
export const partOf = (part: string, names: string): string => names.replace(/\S+/g, `${part}.$&`);

export const carriedAs = (option: string, { zeroIsUnset = false } = {}): AttributeRule => ({
  kind: 'carried',
  option,
  zeroIsUnset,
});

export const carried = (names: string, how?: { zeroIsUnset: boolean }): Attributes =>
  Object.fromEntries(names.split(' ').map((name) => [name, carriedAs(name, how)]));

export const inputs = (names: string): Attributes => each(names, { kind: 'input' });

export const dropped = (why: string, names: string): Attributes => each(names, { kind: 'left out', why });

export const becomes = (layer: string, attributes: Attributes, why?: string): Protocol => ({
  outcome: { kind: 'becomes', layer, ...(why === undefined ? {} : { why }) },
  attributes,
});

export const absorbed = (layers: string, why: string, attributes: Attributes = {}): Protocol => ({
  outcome: { kind: 'absorbed', layers: layers.split(' '), why },
  attributes,
});

export const leftOut = (why: string, names = ''): Protocol => ({
  outcome: { kind: 'left out', why },
  attributes: dropped(why, names),
});

export const security = (names: string): Protocol => ({
  outcome: { kind: 'security' },
  attributes: dropped('a secret takes their place', names),
});

export const refused = (why: string, instead: string): Protocol => ({
  outcome: { kind: 'refused', why, instead },
  attributes: 'any',
});
