export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f6f9; --card: #fff; --line: #dfe4ec; --ink: #1b2433; --soft: #5d697d;
  --accent: #2f5fd0; --good: #13753f; --bad: #b9281c;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151c; --card: #1a202b; --line: #2d3646; --ink: #e5e9f0; --soft: #98a4b8;
    --accent: #86a9ff; --good: #5fd08d; --bad: #ff8f85;
  }
}
body {
  max-width: 1120px; margin: 0 auto; padding: 24px; display: grid; grid-template-columns: minmax(0, 1fr); gap: 14px;
  background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 0; overflow-wrap: anywhere; }
header > div { width: 60%; }
header > div + div { width: 40%; align-self: end; text-align: right; }
#leader { color: var(--ink); font-weight: 600; }
h1 { margin: 0; font-size: 24px; flex: 1 1 50%; }
h2, th { margin: 0; color: var(--soft); font-size: 12px; font-weight: 600; }
p { margin: 0; color: var(--soft); }
section, #problems, #alert { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: 14px 16px; }
#health, .badge {
  border-radius: 99px; font-weight: 600; white-space: nowrap;
  background: color-mix(in srgb, currentColor 12%, transparent);
}
#health { padding: 6px 16px; }
.badge { padding: 3px 10px; font-size: 12px; color: var(--soft); }
.good { color: var(--good); }
.bad, .badge.unreachable { color: var(--bad); }
.badge.leader { color: var(--accent); }
#problems { margin: 0; padding-left: 32px; border-color: var(--bad); overflow-wrap: anywhere; }
#alert { border: 2px solid var(--bad); overflow-wrap: anywhere; }
#alert > p { color: var(--bad); font-weight: 600; }
#alert ul { margin: 6px 0 0; padding-left: 18px; }
code {
  display: block; width: fit-content; margin: 4px 0 8px; padding: 4px 8px; border-radius: 6px; user-select: all;
  background: var(--page); border: 1px solid var(--line);
}
#problems:empty, #alert:empty, #alert ul:empty { display: none; }
#health.stopped { background: var(--bad); color: var(--card); }
.stale :is(section, #problems, #leader, #spare) { opacity: 0.45; filter: grayscale(1); }
.stale #age { color: var(--bad); font-weight: 600; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 14px; }
.tile b { font-size: 26px; }
svg { display: block; width: 100%; height: 44px; margin-top: 8px; overflow: visible; }
polyline { fill: none; stroke: var(--accent); stroke-width: 2; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
polygon { fill: var(--accent); opacity: 0.1; }
.wide { padding: 4px 8px; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 10px 8px; text-align: left; white-space: nowrap; }
td { border-top: 1px solid var(--line); }
td:first-child span { display: block; width: max-content; max-width: 260px; font-weight: 600; white-space: normal; overflow-wrap: anywhere; }
td:nth-child(2), dt { color: var(--soft); }
:is(th, td):nth-child(n + 5) { text-align: right; }
#layers { display: flex; flex-wrap: wrap; align-items: start; gap: 6px; margin-top: 10px; font-size: 12px; }
details { border: 1px solid var(--line); border-radius: 6px; padding: 5px 10px; background: var(--page); }
summary { cursor: pointer; font-weight: 600; }
dl { display: grid; grid-template-columns: auto auto; gap: 2px 14px; margin: 6px 0 2px; }
dd { margin: 0; overflow-wrap: anywhere; }
@media (max-width: 720px) {
  body { padding: 12px; gap: 10px; }
  header > div, header > div + div { width: 100%; text-align: left; }
  h1 { flex-basis: auto; }
  .tiles { grid-template-columns: repeat(3, minmax(0, 1fr)); gap: 8px; }
  .tile { padding: 8px 10px; display: grid; grid-template-rows: 1fr auto auto; }
  .tile b { font-size: 17px; }
  svg { height: 22px; margin-top: 4px; }
  thead { display: none; }
  table, tbody { display: block; }
  tr { display: grid; grid-template-columns: repeat(4, minmax(0, 1fr)); gap: 2px 8px; padding: 10px 4px; }
  tr + tr { border-top: 1px solid var(--line); }
  td { padding: 0; border: 0; white-space: normal; overflow-wrap: anywhere; }
  td:first-child span { width: auto; max-width: none; }
  td:nth-child(1) { grid-area: 1 / 1 / 2 / 4; }
  td:nth-child(2) { grid-area: 2 / 1 / 3 / 4; }
  td:nth-child(3) { grid-area: 1 / 4; display: flex; justify-content: end; align-items: start; }
  td:nth-child(4) { grid-area: 2 / 4; text-align: right; }
  td:nth-child(n + 5) { text-align: left; font-size: 12px; }
  td:nth-child(n + 5)::before { content: attr(data-label); display: block; color: var(--soft); font-size: 11px; }
  tr.absent td:nth-child(n + 4) { display: none; }
}
`;
