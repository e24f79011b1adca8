import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import express from 'express';
import { adminHandler } from '../../lib/admin/index.js';
import { Channel, Counter } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { launchBrowser } from '../support/browser.js';
import { eventually, freePortRange, sandbox } from '../support/processes.js';

describe('the status page, in Chromium', () => {
  const cleanUps = [];
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  });
  const { directory } = sandbox();

  /** Three members with a secret, under load, and the page of the first, which is mounted under a prefix. */
  async function watch(names) {
    const ports = await freePortRange(3);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const channels = [];
    for (const [place, name] of names.entries()) {
      const own = { bind_port: ports[place], data_dir: directory() };
      const properties = { members: names, hosts, secret: 'a secret that nobody may see', ...own };
      channels.push(await Channel.open('raft', { name, properties, logger: stderrLogger('silent') }));
    }
    cleanUps.push(() => Promise.all(channels.map((channel) => channel.close({ graceful: false }))));
    await Promise.all(channels.map((channel) => channel.connect('shop').then(() => channel.ready())));
    for (const channel of channels) {
      const counter = new Counter(channel, 'orders');
      const order = () => Promise.all([counter.add(1), channel.send('x'.repeat(200))]);
      const load = async () => {
        for (;;) await Promise.all([sleep(20), ...Array.from({ length: 50 }, order)]);
      };
      // It ends when the channel closes.
      load().catch(() => undefined);
    }

    const server = express().use('/ops', adminHandler(channels[0])).listen(0, '127.0.0.1');
    const stopServer = () => server.close().closeAllConnections();
    cleanUps.push(stopServer);
    await once(server, 'listening');
    const browser = await launchBrowser();
    cleanUps.push(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1100, height: 570 } });
    const complaints = [];
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
    await page.goto(`http://127.0.0.1:${server.address().port}/ops`);
    const column = (number) => page.locator(`#members td:nth-child(${number})`).allTextContents();
    const shows = (word) => eventually(async () => expect(await page.textContent('#health')).to.equal(word));
    return { channels, page, complaints, column, shows, stopServer };
  }

  it('shows roles, rates and layers, live, and then that its member is gone', async () => {
    const { channels, page, complaints, column, shows, stopServer } = await watch(['db1', 'db2', 'db3']);
    await shows('Healthy');
    expect((await column(3)).sort()).to.eql(['follower', 'follower', 'leader']);
    await eventually(async () => expect((await column(8)).join(' ')).to.match(/^([1-9][\d,]* ?){3}$/));
    expect(await page.locator('summary').allTextContents()).to.include.members(['TCP', 'RAFT']);
    expect(await page.textContent('#layers')).to.include('secret(hidden)');
    // QUORATE_SCREENSHOT=docs/status-page.png renews the manual's picture.
    const path = process.env.QUORATE_SCREENSHOT;
    if (path) await sleep(15_000).then(() => page.screenshot({ path, fullPage: true }));

    await channels[2].close({ graceful: false });
    await shows('Degraded');
    await eventually(async () => expect((await column(3))[2]).to.equal('unreachable'));
    expect(complaints).to.eql([]);
    stopServer();
    await shows('No answer');
  });

  it('shows a member that is named like a tag as text', async () => {
    const names = ['<img src=x onerror=alert(1)>', '<i>B</i>', '</table>'];
    const { channels, page, complaints, column, shows } = await watch(names);
    await shows('Healthy');
    expect(await column(1)).to.have.members(names);
    await channels[1].close({ graceful: false });
    await eventually(async () =>
      expect(await page.textContent('#problems')).to.include('<i>B</i> is unreachable'),
    );
    expect(await page.textContent('#origin')).to.include(names[0]);
    expect(await page.locator('img, i').count()).to.equal(0);
    expect(complaints).to.eql([]);
  });
});
