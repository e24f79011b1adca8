import { expect } from 'chai';
import { PAGE } from '../../lib/admin/http/page.js';
import { launchBrowser } from '../support/browser.js';

/** Stands in for the member. It takes `delays[path]` ms to answer, and notes each headline that the page shows. */
const MEMBER = `{
  const answers = { status: { name: 'A', layers: [] }, cluster: { healthy: true, problems: [], members: [] } };
  window.delays = { status: 0, cluster: 0 };
  window.waiting = new Map();
  window.fetch = (url) =>
    new Promise((resolve) => {
      const path = url.split('/').at(-1);
      const answer = () => (waiting.delete(path), resolve({ ok: true, json: async () => answers[path] }));
      waiting.set(path, answer);
      if (delays[path] !== Infinity) setTimeout(answer, delays[path]);
    });
  window.headlines = new Set();
  const note = () => headlines.add(document.querySelector('#health')?.textContent);
  new MutationObserver(note).observe(document, { childList: true, subtree: true });
}`;

describe('the status page, on a virtual clock', () => {
  let browser, page;
  before(async () => (browser = await launchBrowser()));
  after(() => browser.close());
  beforeEach(async () => {
    page = await browser.newPage();
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(3600_000);
    await page.addInitScript(MEMBER);
    await page.route('**', (route) => route.fulfill({ contentType: 'text/html', body: PAGE }));
    await page.goto('http://127.0.0.1/');
    await page.clock.runFor(10);
    expect(await page.textContent('#health')).to.equal('Healthy');
    await page.evaluate('headlines.clear()');
  });

  const headlines = () => page.evaluate('[...headlines]');

  it('warns within 3 s of a freeze that comes just after an answer', async () => {
    await page.evaluate('delays = { status: Infinity, cluster: Infinity }');
    await page.clock.runFor(2990);
    expect(await page.textContent('#health')).to.equal('No answer');
    expect(await page.textContent('#age')).to.match(/ [23] s old/);
  });

  it('does not blame its member for a survey that waits for others', async () => {
    await page.evaluate('delays.cluster = 4500');
    await page.clock.runFor(12_000);
    expect(await headlines()).to.eql(['Healthy']);
  });

  it('does not blame its member for the time that the tab slept', async () => {
    await page.evaluate('delays = { status: Infinity, cluster: Infinity }');
    await page.clock.runFor(1100);
    expect(await page.evaluate('waiting.size')).to.equal(2);
    await page.clock.fastForward(600_000);
    await page.evaluate('delays = { status: 0, cluster: 0 }; waiting.forEach((answer) => answer())');
    await page.clock.runFor(3000);
    expect(await headlines()).to.eql(['Healthy']);
  });
});
