const number = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

export const times = (ratio) => `${number(ratio)}×`;

const range = ({ lowest, highest }) => (lowest === highest ? '' : `${number(lowest)} to ${number(highest)}`);

const verdict = ({ goal, ratio }) => `${times(goal)}, ${ratio >= goal ? 'met' : 'missed'}`;

const median = (figure, launches) =>
  figure.launches < launches
    ? `${number(figure.median)} (${figure.launches} of ${launches} launches)`
    : number(figure.median);

const columnsFor = (launches) => [
  { heading: 'Work', cell: ({ label }) => label },
  { heading: 'Unit', cell: ({ unit }) => unit },
  { heading: 'Median', right: true, cell: ({ ours }) => median(ours, launches) },
  { heading: 'Range', right: true, cell: ({ ours }) => range(ours) },
  { heading: 'Best peer', cell: ({ peer }) => peer?.system },
  { heading: 'Its median', right: true, cell: ({ peer }) => peer && median(peer, launches) },
  { heading: 'Its range', right: true, cell: ({ peer }) => peer && range(peer) },
  { heading: 'Times better', right: true, cell: ({ peer, ratio }) => peer && times(ratio) },
  { heading: 'Goal', cell: (row) => row.peer && row.goal && verdict(row) },
  {
    heading: 'Relative to',
    cell: ({ relatives }) => relatives.map(({ label, ratio }) => `${times(ratio)} ${label}`).join('; '),
  },
];

/**
 * In Markdown, aligned so that it also reads in a terminal. Empty columns are left out, and a figure from fewer than
 * `launches` says so.
 */
export function table(rows, launches = 1) {
  const used = columnsFor(launches).filter(({ cell }) => rows.some(cell));
  const columns = used.map(({ heading, right, cell }) => {
    const texts = [heading, ...rows.map((row) => (cell(row) ?? '').replaceAll('|', '\\|'))];
    const width = Math.max(...texts.map(({ length }) => length));
    const padded = texts.map((text) => (right ? text.padStart(width) : text.padEnd(width)));
    return padded.toSpliced(1, 0, (right ? ':' : '').padStart(width, '-'));
  });
  return columns[0].map((_, line) => `| ${columns.map((cells) => cells[line]).join(' | ')} |`).join('\n');
}

function method({ machine, versions, timing }, launches) {
  const software = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  return (
    `${machine}. ${software.join(', ')}.\n` +
    `Processes on loopback. ${launches === 1 ? 'One launch' : `Medians of ${launches} launches`}, ` +
    `measured for ${timing.measureMs / 1000} s after ${timing.warmUpMs / 1000} s of warm-up.\n` +
    `Before that, a JVM and zk-server get ${timing.longWarmUpMs / 1000} s of load, and our other members a quarter of that. The rows of failover, start, growth and HTTP get none.`
  );
}

const list = (heading, items) =>
  items.length > 0 ? [`${heading}:`, items.map((item) => `- ${item}`).join('\n')] : [];

export function report(sections, results) {
  const launches = Math.max(0, ...results.series.map(({ values }) => values.length));
  return [
    method(results, launches),
    ...sections.flatMap(({ title, rows }) => [`### ${title}`, table(rows, launches)]),
    ...list('Skipped', results.skipped),
    ...list('Failed', results.failures),
  ].join('\n\n');
}
