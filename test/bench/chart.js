import { times } from './report.js';

const [WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT] = [940, 64, 24, 14];
const [PLOT_LEFT, PLOT_WIDTH] = [400, 360];

// It paints its own background, since the page's theme need not be the one that the browser reports.
const STYLE = `
  svg { font: 13px system-ui, sans-serif }
  .paper { fill: #fff } text { fill: #1f2328 } line { stroke: #1f2328 }
  .met { fill: #2f81d6 } .missed { fill: #d9822b }
  .goal { stroke-width: 2.5 } .parity { stroke-dasharray: 3 3 }
  @media (prefers-color-scheme: dark) {
    .paper { fill: #0d1117 } text { fill: #e6edf3 } line { stroke: #e6edf3 }
  }`;

const escape = (text) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

const text = (x, y, content, anchor = 'start') =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escape(content)}</text>`;

const upright = (kind, x, top, bottom) =>
  `<line class="${kind}" x1="${x}" x2="${x}" y1="${top}" y2="${bottom}"/>`;

/** An SVG with a bar for each row that has a peer. */
export function chart(sections) {
  const rows = sections.flatMap(({ rows }) => rows).filter(({ peer }) => peer);
  const largestGoal = Math.max(1, ...rows.map(({ goal = 1 }) => goal));
  // One huge ratio would flatten the rest, so its bar is cut off. Its label still tells the truth.
  const scale = Math.min(2 * largestGoal, Math.max(largestGoal, ...rows.map(({ ratio }) => ratio)));
  const length = (ratio) => Math.round((Math.min(ratio, scale) / scale) * PLOT_WIDTH);
  const height = TOP + rows.length * ROW_HEIGHT + 8;

  const bars = rows.flatMap(({ label, ratio, goal, peer }, place) => {
    const y = TOP + place * ROW_HEIGHT;
    const kind = ratio >= (goal ?? 1) ? 'met' : 'missed';
    return [
      text(PLOT_LEFT - 10, y + 12, label, 'end'),
      `<rect class="${kind}" x="${PLOT_LEFT}" y="${y}" width="${length(ratio)}" height="${BAR_HEIGHT}"/>`,
      ...(goal ? [upright('goal', PLOT_LEFT + length(goal), y - 3, y + BAR_HEIGHT + 3)] : []),
      text(PLOT_LEFT + PLOT_WIDTH + 8, y + 12, `${ratio > scale ? '▸ ' : ''}${times(ratio)} ${peer.system}`),
    ];
  });

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img">`,
    '<title>Times better than the best peer</title>',
    `<style>${STYLE}\n</style>`,
    `<rect class="paper" width="${WIDTH}" height="${height}" rx="6"/>`,
    text(
      WIDTH / 2,
      24,
      'Times better than the best peer. A tick marks the goal, and an orange bar falls short of it.',
      'middle',
    ),
    text(PLOT_LEFT + length(1), TOP - 14, '1×', 'middle'),
    ...bars,
    upright('parity', PLOT_LEFT + length(1), TOP - 8, height - 8),
    '</svg>\n',
  ].join('\n');
}
