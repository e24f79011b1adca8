import { DOM_SCRIPT } from './page-dom.js';

/** Runs in the browser as it stands. */
export const SCRIPT = String.raw`${DOM_SCRIPT}
// A frozen member shows after at most STATUS_MS + LATE_MS. The cluster's figures cannot serve for that, since they
// wait for the slowest member.
const STATUS_MS = 500;
const LATE_MS = 1500;
// A tab that wakes from sleep runs its overdue timers before it reads the answers that have come meanwhile. So the
// last part of the wait has a timer of its own.
const WAKING_MS = 500;
const CLUSTER_MS = 1000;
const PATIENCE_MS = 8000;
const POINTS = 60;
const NONE = '–';

// The page may be mounted under a prefix, and asked for without its last slash.
const base = location.origin + location.pathname.replace(/\/?$/, '/');
const histories = { commits: [], messages: [], bytes: [] };
// By member id, so that a restart does not look like a counter that ran backwards.
let earlier = new Map();
// By name. A member that has restarted no longer knows where the dead ones were.
let addresses = new Map();
let overview;
let gatheredAt;
// By path: why its figures are not current.
const troubles = new Map();

const count = (value) => (value === undefined ? NONE : Math.round(value).toLocaleString('en'));

function size(bytes) {
  if (bytes === undefined) return NONE;
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return (bytes / 1000 ** power).toFixed(power && 1) + ' ' + ['B', 'kB', 'MB', 'GB'][power];
}

const MULTIPLES = {
  ms: { h: 3600e3, min: 60e3, s: 1e3 },
  bytes: { GiB: 2 ** 30, GB: 1e9, MiB: 2 ** 20, MB: 1e6, kB: 1e3, KiB: 2 ** 10 },
};

// An option is never rounded, so it takes the largest unit that divides it.
function optionText(value, unit) {
  if (!unit) return [value].flat().map((one) => (typeof one === 'string' ? one : JSON.stringify(one))).join(', ');
  const [name, factor] = Object.entries(MULTIPLES[unit]).find(([, one]) => value && value % one === 0) ?? [unit, 1];
  return count(value / factor) + ' ' + name;
}

function rate(report, pick) {
  const before = earlier.get(report?.self?.id);
  const perSecond = before && ((pick(report) - pick(before)) * 1000) / (report.uptimeMs - before.uptimeMs);
  return Number.isFinite(perSecond) ? Math.max(0, perSecond) : undefined;
}

function showTile(id, rates, combine, format) {
  const known = rates.filter((one) => one !== undefined);
  const value = known.length > 0 ? known.reduce(combine) : undefined;
  show('#' + id + ' b', format(value));
  if (value === undefined) return;
  const values = (histories[id] = [...histories[id], value].slice(-POINTS));
  const top = Math.max(1, ...values);
  const step = 100 / Math.max(1, values.length - 1);
  const points = values.map((one, place) => place * step + ',' + (30 - (one / top) * 28)).join(' ');
  find('#' + id + ' polyline').setAttribute('points', points);
  find('#' + id + ' polygon').setAttribute('points', '0,30 ' + points + ' 100,30');
}

// It is its own key, so that it is replaced even while it is selected.
const word = (text, className) => element('span', text, { key: text, className });
const labels = Array.from(document.querySelectorAll('th'), (heading) => heading.textContent.trim());

function row({ name, address, role, lag, report }) {
  const cells = [
    element('span', name ?? NONE),
    address ?? addresses.get(name) ?? NONE,
    word(role, 'badge ' + role),
    report ? (report.ready ? word('ready', 'good') : word('not ready', 'bad')) : NONE,
    count(report?.term),
    count(report?.appliedIndex),
    count(lag),
    count(rate(report, ({ sent }) => sent.messages)),
    count(rate(report, ({ received }) => received.messages)),
    size(rate(report, ({ sent }) => sent.bytes)),
    size(rate(report, ({ received }) => received.bytes)),
    count(report?.dropped),
  ];
  const content = cells.map((cell, place) => element('td', cell, { label: labels[place] }));
  return element('tr', content, { key: name ?? address, className: report ? '' : 'absent' });
}

function layer({ name, options, units = {} }) {
  const pairs = Object.entries(options).flatMap(([key, value]) => [
    element('dt', key, { key }),
    element('dd', optionText(value, units[key]), { key }),
  ]);
  const content = [element('summary', name), pairs.length ? element('dl', pairs) : 'No options'];
  return element('details', content, { key: name });
}

function showOwn({ cluster = 'Quorate', name, version, layers }) {
  show('#cluster', cluster);
  document.title = plain(cluster + ' at ' + name);
  show('#origin', word('As seen from ' + name + ' · Quorate ' + version));
  show('#layers', layers.map(layer));
}

function showCluster(answer) {
  const { problems, members, leader, failuresTolerated, ageMs = 0 } = (overview = answer);
  gatheredAt = performance.now() - ageMs;
  const reports = members.flatMap(({ report }) => report ?? []);
  const hasConsensus = reports.some(({ commitIndex }) => commitIndex !== undefined);
  showNow('#leader', hasConsensus ? 'Leader: ' + (leader ?? 'none known') : '');
  showNow('#spare', failuresTolerated === undefined ? '' : 'Voters that can fail now: ' + failuresTolerated);
  show('#problems', problems.map((problem) => element('li', problem, { key: problem.split('. ')[0] })));
  show('#members', members.map(row));
  const rates = (pick) => reports.map((report) => rate(report, pick));
  const sum = (a, b) => a + b;
  // A member that is catching up commits faster than its leader.
  showTile('commits', rates((one) => one.commitIndex), (a, b) => Math.min(a || b, b || a), count);
  showTile('messages', rates(({ sent }) => sent.messages), sum, count);
  showTile('bytes', rates(({ sent }) => sent.bytes), sum, size);
  earlier = new Map(reports.flatMap((report) => (report.self ? [[report.self.id, report]] : [])));
  addresses = new Map(members.map(({ name, address }) => [name, address ?? addresses.get(name)]));
}

function showHeadline(headline, className, summary, steps = []) {
  showNow('#health', headline);
  find('#health').className = className;
  const step = ({ text, command }) =>
    element('li', [text, ...(command ? [element('code', command, { key: command })] : [])], { key: text });
  show('#alert', summary ? [element('p', summary, { key: summary }), element('ul', steps.map(step))] : []);
}

function showHealth() {
  const trouble = troubles.get('status') ?? troubles.get('cluster');
  document.body.className = trouble ? 'stale' : '';
  if (overview) {
    const age = 'Figures are ' + count(Math.floor((performance.now() - gatheredAt) / 1000)) + ' s old';
    showNow('#age', age + (isHolding() ? ' · selected text is paused' : ''));
  }
  if (trouble) {
    const summary = 'The member that serves this page does not answer, so the figures below are old. ';
    return showHeadline('No answer', 'bad', summary + trouble, [{ text: 'The rest of the cluster may be well. Ask another member.' }]);
  }
  if (!overview) return;
  const { healthy, split, outage } = overview;
  if (outage) showHeadline(outage.headline, 'stopped', outage.summary, outage.steps);
  else showHeadline(healthy ? 'Healthy' : split ? 'Split' : 'Degraded', healthy ? 'good' : 'bad');
}

// Lateness counts from the request, since a browser slows the timers of a hidden tab.
async function poll(path, intervalMs, lateMs, use) {
  const warn = (trouble) => {
    troubles.set(path, trouble);
    // The figures from before the trouble must not turn the page green again.
    if (!troubles.has('cluster')) troubles.set('cluster', trouble);
    showHealth();
  };
  for (;;) {
    let late = setTimeout(() => (late = setTimeout(warn, WAKING_MS, 'It may be frozen, busy or cut off.')), lateMs - WAKING_MS);
    try {
      const response = await fetch(base + path, { signal: AbortSignal.timeout(PATIENCE_MS) });
      if (response.ok) {
        use(await response.json());
        troubles.delete(path);
        showHealth();
      } else warn('HTTP status ' + response.status + ': ' + (await response.text()).trim().slice(0, 200));
    } catch (error) {
      if (error instanceof TypeError) warn('The connection failed.');
      else if (error.name !== 'TimeoutError') warn(error.message);
    }
    clearTimeout(late);
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}

setInterval(showHealth, 250);
poll('status', STATUS_MS, LATE_MS, showOwn);
poll('cluster', CLUSTER_MS, PATIENCE_MS - CLUSTER_MS, showCluster);
`;
