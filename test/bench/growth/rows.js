const compact = (count) =>
  count >= 1e6 ? `${count / 1e6} M` : count >= 1e3 ? `${count / 1e3} k` : `${count}`;

/** A row for each size, with the key `prefix.size`. Each but the first is relative to the first. */
export const rowsAtSizes = (sizes, noun, { label, prefix, unit, better = 'lower' }) =>
  sizes.map((size, place) => ({
    label: `${label}, ${compact(size)} ${noun}`,
    shortLabel: `${compact(size)} ${noun}`,
    key: `${prefix}.${size}`,
    unit,
    better,
    ...(place > 0 && { relativeTo: `${prefix}.${sizes[0]}` }),
  }));

export const keysOf = (rows) => rows.map(({ key }) => key);
