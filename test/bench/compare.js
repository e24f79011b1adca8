import { median } from './statistics.js';

/** Above 1 when ours is the better figure, whichever way is better. */
export const timesBetter = (better, ours, theirs) => (better === 'lower' ? theirs / ours : ours / theirs);

const summarise = ({ system, values }) => ({
  system,
  launches: values.length,
  median: median(values),
  lowest: Math.min(...values),
  highest: Math.max(...values),
});

function ourFigure(series, key) {
  const ours = series.find((one) => !one.peer && one.key === key);
  return ours && summarise(ours);
}

/** A peer that ran in several configurations counts with its best. */
function bestPeer(series, { key, peerKey = key, against, better }) {
  return series
    .filter((one) => one.peer && one.key === peerKey && one.system === (against ?? one.system))
    .map(summarise)
    .sort((a, b) => (better === 'lower' ? a.median - b.median : b.median - a.median))[0];
}

/** The suites' rows that have a figure of ours, with `ours`, `peer`, `ratio` and `relatives` added. */
export function compare(suites, series) {
  const allRows = suites.flatMap(({ rows }) => rows);

  function relative(ours, key) {
    const base = ourFigure(series, key);
    const row = allRows.find((row) => row.key === key);
    return base ? { label: row?.shortLabel ?? row?.label ?? key, ratio: ours.median / base.median } : [];
  }

  function compareRow(row) {
    const ours = ourFigure(series, row.key);
    if (!ours) return [];
    const peer = bestPeer(series, row);
    const ratio = peer && timesBetter(row.better, ours.median, peer.median);
    const relatives = [row.relativeTo ?? []].flat().flatMap((key) => relative(ours, key));
    return { ...row, ours, peer, ratio, relatives };
  }

  return suites
    .map(({ title, rows }) => ({ title, rows: rows.flatMap(compareRow) }))
    .filter(({ rows }) => rows.length > 0);
}
