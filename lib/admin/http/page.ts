import { createHash } from 'node:crypto';
import { SCRIPT } from './page-script.js';
import { STYLE } from './page-style.js';

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

/** Only this script and this style run, and the script cannot turn text into markup. */
export const PAGE_POLICY = [
  "default-src 'none'",
  `script-src ${hashOf(SCRIPT)}`,
  `style-src ${hashOf(STYLE)}`,
  "connect-src 'self'",
  'img-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const tile = (id: string, title: string): string =>
  `<section class="tile" id="${id}"><h2>${title}</h2><b>–</b>` +
  '<svg viewBox="0 0 100 30" preserveAspectRatio="none" aria-hidden="true"><polygon/><polyline/></svg></section>';

/** The same for every member. All that it shows comes from `status` and `cluster`. */
export const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quorate</title>
<link rel="icon" href="data:,">
<style>${STYLE}</style>
<header>
  <h1 id="cluster">Quorate</h1>
  <span id="health" role="status">Asking</span>
  <div><p id="leader"></p><p id="origin"></p></div>
  <div><p id="spare"></p><p id="age"></p></div>
</header>
<noscript>This page needs JavaScript. The same figures are at status, cluster and metrics.</noscript>
<div id="alert" role="alert"></div>
<ul id="problems"></ul>
<div class="tiles">
  ${tile('commits', 'Commits a second')}
  ${tile('messages', 'Messages sent a second')}
  ${tile('bytes', 'Traffic sent a second')}
</div>
<section class="wide">
  <table>
    <thead><tr>
      <th>Member<th>Address<th>Role<th>State<th>Term<th>Applied<th title="Committed entries that it lacks">Lag
      <th>Msg/s out<th>Msg/s in<th>Out/s<th>In/s<th>Drops
    <tbody id="members">
  </table>
</section>
<section><h2>Layers, bottom first</h2><div id="layers"></div></section>
<script type="module">${SCRIPT}</script>
</html>
`;
