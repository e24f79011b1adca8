const ascending = (values) => Float64Array.from(values).sort();

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const mean = (values) => sum(values) / values.length;

export function median(values) {
  const sorted = ascending(values);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** By nearest rank, so the result is one of the values. */
export function percentile(values, percent) {
  return ascending(values)[Math.ceil((values.length * percent) / 100) - 1];
}
