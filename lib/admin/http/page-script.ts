/** Runs in the browser as it stands. Names enter the page only as text nodes. */
export const SCRIPT = String.raw`
const INTERVAL_MS = 1000;
const PATIENCE_MS = 10000;
const POINTS = 60;
const NONE = '–';

// The page may be mounted under a prefix, and asked for without its last slash.
const base = location.origin + location.pathname.replace(/\/?$/, '/');
const find = (selector) => document.querySelector(selector);
const histories = { commits: [], messages: [], bytes: [] };
// By member id, so that a restart does not look like a counter that ran backwards.
let earlier = new Map();
let own;

function element(tag, content, className = '') {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...[content].flat());
  return node;
}

const plain = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\ufffd');
const count = (value) => (value === undefined ? NONE : Math.round(value).toLocaleString('en'));

function size(bytes) {
  if (bytes === undefined) return NONE;
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return (bytes / 1000 ** power).toFixed(power && 1) + ' ' + ['B', 'kB', 'MB', 'GB'][power];
}

async function get(path) {
  const response = await fetch(base + path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function rate(report, pick) {
  const before = earlier.get(report?.self?.id);
  const perSecond = before && ((pick(report) - pick(before)) * 1000) / (report.uptimeMs - before.uptimeMs);
  return Number.isFinite(perSecond) ? Math.max(0, perSecond) : undefined;
}

function showTile(id, rates, combine, format) {
  const known = rates.filter((one) => one !== undefined);
  const value = known.length > 0 ? known.reduce(combine) : undefined;
  find('#' + id + ' b').textContent = format(value);
  if (value === undefined) return;
  const values = (histories[id] = [...histories[id], value].slice(-POINTS));
  const top = Math.max(1, ...values);
  const step = 100 / Math.max(1, values.length - 1);
  const points = values.map((one, place) => place * step + ',' + (30 - (one / top) * 28)).join(' ');
  find('#' + id + ' polyline').setAttribute('points', points);
  find('#' + id + ' polygon').setAttribute('points', '0,30 ' + points + ' 100,30');
}

function row({ name, address, role, lag, report }) {
  const state = report && element('span', report.ready ? 'ready' : 'not ready', report.ready ? 'good' : 'bad');
  const cells = [
    plain(name ?? NONE),
    plain(address ?? NONE),
    element('span', plain(role), 'badge ' + role),
    state ?? NONE,
    count(report?.term),
    count(report?.appliedIndex),
    count(lag),
    count(rate(report, ({ sent }) => sent.messages)),
    count(rate(report, ({ received }) => received.messages)),
    size(rate(report, ({ sent }) => sent.bytes)),
    size(rate(report, ({ received }) => received.bytes)),
    count(report?.dropped),
  ];
  return element('tr', cells.map((cell) => element('td', cell)));
}

function layer({ name, options }) {
  const pairs = Object.entries(options).flatMap(([key, value]) => [
    element('dt', key),
    element('dd', plain(typeof value === 'string' ? value : JSON.stringify(value))),
  ]);
  return element('details', [element('summary', plain(name)), pairs.length ? element('dl', pairs) : 'No options']);
}

function showHealth(word, problems) {
  Object.assign(find('#health'), { textContent: word, className: problems.length ? 'bad' : 'good' });
  find('#problems').replaceChildren(...problems.map((problem) => element('li', plain(problem))));
}

function showOwn({ cluster = 'Quorate', name, version, layers }) {
  find('#cluster').textContent = plain(cluster);
  document.title = plain(cluster + ' at ' + name);
  find('#origin').textContent = plain('As seen from ' + name + ' · Quorate ' + version);
  find('#layers').replaceChildren(...layers.map(layer));
}

function showCluster({ healthy, split, problems, members, failuresTolerated }) {
  showHealth(healthy ? 'Healthy' : split ? 'Split' : 'Degraded', problems);
  find('#spare').textContent = failuresTolerated === undefined ? '' : 'Voters that can fail now: ' + failuresTolerated;
  find('#members').replaceChildren(...members.map(row));
  const reports = members.flatMap(({ report }) => report ?? []);
  const rates = (pick) => reports.map((report) => rate(report, pick));
  const sum = (a, b) => a + b;
  // A member that is catching up commits faster than its leader.
  showTile('commits', rates((one) => one.commitIndex), (a, b) => Math.min(a || b, b || a), count);
  showTile('messages', rates(({ sent }) => sent.messages), sum, count);
  showTile('bytes', rates(({ sent }) => sent.bytes), sum, size);
  earlier = new Map(reports.flatMap((report) => (report.self ? [[report.self.id, report]] : [])));
}

for (;;) {
  try {
    if (!own?.self) showOwn((own = await get('status')));
    showCluster(await get('cluster'));
    document.body.className = '';
  } catch (error) {
    own = undefined;
    document.body.className = 'stale';
    showHealth('No answer', ['This member does not answer, so the figures below are old. ' + error.message]);
  }
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
`;
