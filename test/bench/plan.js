/** The trials that the rows matching `only` need, each with a `wants` that tells which of its figures. */
export function plan(suites, { only, peers }) {
  const allRows = suites.flatMap(({ rows }) => rows);
  const rows = suites.flatMap(({ title, rows }) =>
    rows.filter(({ label, key }) => [title, label, key].some((text) => only.test(text))),
  );
  // A figure with a row of its own is measured only if that row is chosen too.
  const bases = rows
    .flatMap(({ relativeTo = [] }) => relativeTo)
    .filter((key) => !allRows.some((row) => row.key === key));

  const wantedFrom = ({ peer, system }) => {
    if (!peer) return [...rows.map(({ key }) => key), ...bases];
    const compared = peers ? rows.filter(({ against = system }) => against === system) : [];
    return compared.map(({ key, peerKey = key }) => peerKey);
  };

  return suites
    .flatMap(({ trials }) => trials)
    .map((trial) => {
      const wanted = new Set(wantedFrom(trial));
      return { trial, wants: (key) => wanted.has(key) };
    })
    .filter(({ trial, wants }) => trial.figures.some(wants));
}
