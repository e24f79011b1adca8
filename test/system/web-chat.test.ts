import { expect } from 'chai';
import { launchBrowser } from '../support/browser.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';

describe('the example web-chat, in Chromium', () => {
  let browser;
  afterEach(() => browser?.close());
  const { node, directory } = sandbox();

  async function visitor(origin, complaints) {
    const page = await (await browser.newContext()).newPage();
    page.on('pageerror', (error) => complaints.push(error.message));
    await page.goto(origin);

    /** Resolves to the status of the response, once the page has taken it. */
    async function submit(form, fields) {
      for (const [name, value] of Object.entries(fields)) await page.fill(`[name=${name}]`, value);
      const [response] = await Promise.all([
        page.waitForResponse((one) => one.request().method() === 'POST'),
        page.click(`#${form} button`),
      ]);
      if (response.ok()) await page.waitForFunction(`document.forms.${form}.elements[0].value === ''`);
      return response.status();
    }

    return {
      page,
      logIn: (name, password) => submit('login', { name, password }),
      say: (text) => submit('say', { text }),
      sees: (lines) =>
        eventually(async () => expect(await page.locator('li').allTextContents()).to.eql(lines)),
      /** The process id of its worker, once that is not `former`. */
      worker: (former?) =>
        eventually(async () => {
          const pid = Number(/process (\d+)/.exec(await page.textContent('#status'))?.[1]);
          expect(pid).to.be.above(0).and.not.equal(former);
          return pid;
        }),
    };
  }

  it('keeps logins, messages, limits and reminders when a worker is killed', async () => {
    const [port, first] = await freePortRange(5);
    const ports = { PORT: String(port), bind_addr: '127.0.0.1', bind_port: String(first), port_range: '3' };
    const chat = node(['examples/web-chat/main.js'], { env: { ...ports, DATA_DIR: directory() } });
    await chat.printed(/(.* serves .*\n){3}/);
    browser = await launchBrowser();
    const [origin, complaints] = [`http://127.0.0.1:${port}`, []];
    const [ann, bob] = [await visitor(origin, complaints), await visitor(origin, complaints)];

    expect(await ann.logIn('ann', 'tea')).to.equal(200);
    expect(await bob.logIn('ann', 'coffee')).to.equal(401);
    expect(await bob.logIn('bob', 'coffee')).to.equal(200);
    const [victim] = await Promise.all([ann.worker(), bob.worker()]);
    await ann.say('<b>hello</b>');
    const lines = ['ann: <b>hello</b>'];
    await bob.sees(lines);

    await ann.say('/remind 2 stretch');
    process.kill(victim, 'SIGKILL');
    await ann.worker(victim);
    lines.push('reminder: ann: stretch');
    await Promise.all([ann.sees(lines), bob.sees(lines)]);

    // She is still logged in, and her first two posts still count towards her ten.
    const statuses = [];
    for (let number = 1; number <= 9; number++) statuses.push(await ann.say(`number ${number}`));
    expect(statuses).to.eql([...Array(8).fill(200), 429]);
    expect(await bob.say('enough')).to.equal(200);
    lines.push(...Array.from({ length: 8 }, (_, place) => `ann: number ${place + 1}`), 'bob: enough');
    await Promise.all([ann.sees(lines), bob.sees(lines)]);

    await chat.printed(/(.* serves .*\n){4}/);
    await bob.page.reload();
    await bob.sees(lines);
    expect(complaints).to.eql([]);
    expect(chat.output.stderr).not.to.include('Error');
  });
});
