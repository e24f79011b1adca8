const number = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

export const times = (ratio) => `${number(ratio)}×`;

const range = ({ lowest, highest }) => (lowest === highest ? '' : `${number(lowest)} to ${number(highest)}`);

const verdict = ({ goal, ratio }) => `${times(goal)}, ${ratio >= goal ? 'met' : 'missed'}`;

const COLUMNS = [
  { heading: 'Work', cell: ({ label }) => label },
  { heading: 'Unit', cell: ({ unit }) => unit },
  { heading: 'Median', right: true, cell: ({ ours }) => number(ours.median) },
  { heading: 'Range', right: true, cell: ({ ours }) => range(ours) },
  { heading: 'Best peer', cell: ({ peer }) => peer?.system },
  { heading: 'Its median', right: true, cell: ({ peer }) => peer && number(peer.median) },
  { heading: 'Its range', right: true, cell: ({ peer }) => peer && range(peer) },
  { heading: 'Times better', right: true, cell: ({ peer, ratio }) => peer && times(ratio) },
  { heading: 'Goal', cell: (row) => row.peer && row.goal && verdict(row) },
  {
    heading: 'Relative to',
    cell: ({ relatives }) => relatives.map(({ label, ratio }) => `${times(ratio)} ${label}`).join('; '),
  },
];

/** In Markdown, aligned so that it also reads in a terminal. Empty columns are left out. */
export function table(rows) {
  const columns = COLUMNS.filter(({ cell }) => rows.some(cell)).map(({ heading, right, cell }) => {
    const texts = [heading, ...rows.map((row) => (cell(row) ?? '').replaceAll('|', '\\|'))];
    const width = Math.max(...texts.map(({ length }) => length));
    const padded = texts.map((text) => (right ? text.padStart(width) : text.padEnd(width)));
    return padded.toSpliced(1, 0, (right ? ':' : '').padStart(width, '-'));
  });
  return columns[0].map((_, line) => `| ${columns.map((cells) => cells[line]).join(' | ')} |`).join('\n');
}

function method({ machine, versions, timing, series }) {
  const software = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  const launches = Math.max(0, ...series.map(({ values }) => values.length));
  const forJvms = series.some(({ peer }) => peer)
    ? `, and ${timing.jvmWarmUpMs / 1000} s more for a JVM, except before a failover`
    : '';
  return (
    `${machine}. ${software.join(', ')}.\n` +
    `Processes on loopback. ${launches === 1 ? 'One launch' : `Medians of ${launches} launches`}, ` +
    `measured for ${timing.measureMs / 1000} s after ${timing.warmUpMs / 1000} s of warm-up${forJvms}.`
  );
}

const list = (heading, items) =>
  items.length > 0 ? [`${heading}:`, items.map((item) => `- ${item}`).join('\n')] : [];

export function report(sections, results) {
  return [
    method(results),
    ...sections.flatMap(({ title, rows }) => [`### ${title}`, table(rows)]),
    ...list('Skipped', results.skipped),
    ...list('Failed', results.failures),
  ].join('\n\n');
}
