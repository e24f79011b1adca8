import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import express from 'express';
import { adminHandler } from '../../lib/admin/index.js';
import { Channel, Counter } from '../../lib/index.js';
import { stderrLogger } from '../../lib/runtime/env.js';
import { launchBrowser, launchBrowserOn } from '../support/browser.js';
import { CLI, eventually, freePortRange, sandbox } from '../support/processes.js';
import { lan } from './lan.js';

const SECRET = 'a secret that nobody may see';
const PODS = ['shop-7d9f8b6c5d-x2k4p', 'shop-7d9f8b6c5d-x2k4q', 'shop-7d9f8b6c5d-x9m7r'];

describe('the status page, in Chromium', () => {
  const cleanUps = [];
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  });
  const { directory, node, start } = sandbox();
  const network = lan();
  const env = { QUORATE_SECRET: SECRET };

  async function visit(browser, url) {
    const page = await browser.newPage({ viewport: { width: 1100, height: 570 } });
    const complaints = [];
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
    await page.goto(url);
    const column = (number) => page.locator(`#members td:nth-child(${number})`).allTextContents();
    const shows = (word) => eventually(async () => expect(await page.textContent('#health')).to.equal(word));
    /** Read at one instant, since a slow machine may put "No answer" in its place at any time. */
    const advice = (opening) =>
      eventually(async () => {
        const [summary = '', ...commands] = await page.locator('#alert p, #alert code').allTextContents();
        expect(summary).to.include(opening);
        return { summary, commands: commands.map((command) => command.split(' ')) };
      });
    return { page, complaints, column, shows, advice };
  }

  const closedAtEnd = (browser) => (cleanUps.push(() => browser.close()), browser);
  const flagsOf = (properties) => Object.entries(properties).map(([key, value]) => `-D${key}=${value}`);

  /** Three members with a secret, under load, and the page of the first, which is mounted under a prefix. */
  async function watch(names) {
    const ports = await freePortRange(3);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const channels = [];
    for (const [place, name] of names.entries()) {
      const own = { bind_port: ports[place], data_dir: directory() };
      const properties = { members: names, hosts, secret: SECRET, ...own };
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
    const browser = closedAtEnd(await launchBrowser());
    return {
      channels,
      stopServer,
      ...(await visit(browser, `http://127.0.0.1:${server.address().port}/ops`)),
    };
  }

  it('shows roles, rates and layers, live, and then that its member is gone', async () => {
    const { channels, page, complaints, column, shows, stopServer } = await watch(['db1', 'db2', 'db3']);
    await shows('Healthy');
    await eventually(async () => expect((await column(3)).sort()).to.eql(['follower', 'follower', 'leader']));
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

  it('keeps a selection, the focus, open details and the scroll through refreshes', async () => {
    const { page, column, shows } = await watch(PODS);
    await shows('Healthy');
    await page.locator('summary', { hasText: /^RAFT$/ }).click();
    const option = (name) => page.locator(`details[open] dt:text-is("${name}") + dd`).textContent();
    expect(await option('heartbeat_interval')).to.match(/^\d+ ms$/);
    expect(await option('max_log_size')).to.match(/^\d+ Mi?B$/);
    const state = () =>
      page.evaluate(`[String(getSelection()), document.activeElement.textContent, scrollY > 0,
        document.querySelector('details[open] summary')?.textContent]`);
    await page.evaluate(
      `getSelection().selectAllChildren(document.querySelector('#members td:nth-child(6)'))`,
    );
    await page.evaluate('scrollTo(0, 250)');
    const before = await state();
    expect(before[0]).to.match(/^[\d,]+$/);
    expect(before.slice(1)).to.eql(['RAFT', true, 'RAFT']);
    for (let refreshes = 0; refreshes < 2; refreshes++) {
      const [, applied] = await column(6);
      await eventually(async () => expect((await column(6))[1]).not.to.equal(applied));
    }
    expect(await state()).to.eql(before);
    await eventually(async () =>
      expect(await page.textContent('#age')).to.include('selected text is paused'),
    );

    const [paused] = await column(6);
    await page.evaluate('getSelection().removeAllRanges()');
    await eventually(async () => expect((await column(6))[0]).not.to.equal(paused));
  });

  it('shows whole names, and on a phone the leader without scrolling', async () => {
    const names = PODS.map((name) => `checkout-service-canary-europe-west-${name}`);
    const { page, shows } = await watch(names);
    await shows('Healthy');
    for (const width of [1100, 390, 360]) {
      await page.setViewportSize({ width, height: 640 });
      const clipped = await page.evaluate(`[...document.querySelectorAll('html, .wide, td, td span')]
        .filter((one) => one.clientWidth && one.scrollWidth > one.clientWidth).map((one) => one.tagName)`);
      expect(
        clipped.filter((tag) => width < 1100 || tag !== 'SECTION'),
        `at ${width}`,
      ).to.eql([]);
      await eventually(async () =>
        expect(names).to.include((await page.textContent('#leader')).slice('Leader: '.length)),
      );
      const { x, y, ...box } = await page.locator('#leader').boundingBox();
      expect([x + box.width <= width, y + box.height <= 640]).to.eql([true, true]);
    }
  });

  /** Three processes with a secret, and the page of the first. */
  async function watchProcesses() {
    const [adminPort, ...ports] = await freePortRange(4);
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const directories = PODS.map(() => directory());
    const run = (place, more = {}) => {
      const properties = {
        members: PODS,
        hosts,
        bind_port: ports[place],
        data_dir: directories[place],
        ...more,
      };
      const admin = place === 0 ? ['--admin', String(adminPort)] : [];
      return node([CLI, 'run', 'raft', '--name', PODS[place], ...flagsOf(properties), ...admin], { env });
    };
    const members = PODS.map((_, place) => run(place));
    await members[0].printed(/status page/);
    const visitor = await visit(closedAtEnd(await launchBrowser()), `http://127.0.0.1:${adminPort}/`);
    await visitor.shows('Healthy');
    return { hosts, members, run, ...visitor };
  }

  it('warns of a frozen member, and follows its restart', async () => {
    const { members, run, page, shows } = await watchProcesses();
    members[0].child.kill('SIGSTOP');
    await shows('No answer');
    expect(await page.textContent('#alert')).to.include('frozen');
    await eventually(async () => expect(await page.textContent('#age')).to.match(/ ([3-9]|\d\d) s old/));

    members[0].child.kill('SIGCONT');
    await shows('Healthy');

    // Its requests are held back, so that the page sees no failed request between the two processes.
    await page.evaluate(`{
      const send = fetch;
      window.heldBack = 0;
      window.gate = new Promise((resolve) => (window.openGate = resolve));
      window.fetch = (url) => (heldBack++, gate.then(() => send(url)));
    }`);
    await eventually(async () => expect(await page.evaluate('heldBack')).to.equal(2));
    members[0].child.kill('SIGKILL');
    await members[0].ended;
    await run(0, { session_timeout: '42s' }).printed(/is at 127/);
    await page.evaluate('openGate()');
    await eventually(async () => expect(await page.textContent('#layers')).to.include('session_timeout42 s'));
    await shows('Healthy');
  });

  it('gives the way out of a lost quorum, as quorate status does', async () => {
    const { hosts, members, run, page, column, shows, advice } = await watchProcesses();
    for (const { child } of members.slice(1)) child.kill('SIGKILL');
    const { summary, commands } = await advice('Writes have stopped: the quorum is lost');
    expect(await column(2)).to.eql(hosts);
    const status = await node([CLI, 'status', hosts[0]], { env }).ended;
    expect(status.stdout).to.include(summary).and.include(hosts[2]);
    const [[program, ...words]] = commands;
    expect(program).to.equal('quorate');
    expect((await node([CLI, ...words], { env }).ended).stderr).to.include('MAY_LOSE_DATA');
    await shows('Writes have stopped');
    expect(await page.content()).not.to.include(SECRET);
    run(1);
    await shows('Degraded');
  });

  it('tells the two sides of a real partition apart, and claims no more than each can know', async () => {
    const desk = network.host();
    const machines = PODS.map(() => network.host());
    const hosts = machines.map(({ ipv4 }) => `${ipv4}:7800`);
    const quorate = (machine, words) =>
      start('ip', [...machine.inside, process.execPath, CLI, ...words], { env });
    await Promise.all(
      machines.map((machine, place) => {
        const properties = { members: PODS, hosts, bind_addr: machine.ipv4, data_dir: directory() };
        const words = [
          'run',
          'raft',
          '--name',
          PODS[place],
          '--admin',
          '0.0.0.0:9000',
          ...flagsOf(properties),
        ];
        return quorate(machine, words).printed(/status page/);
      }),
    );
    const browser = closedAtEnd(await launchBrowserOn(desk, directory()));
    const [alone, ...rest] = machines;
    const minority = await visit(browser, `http://${alone.ipv4}:9000/`);
    const majority = await visit(browser, `http://${rest[0].ipv4}:9000/`);
    await Promise.all([minority.shows('Healthy'), majority.shows('Healthy')]);

    alone.ignore(rest);
    for (const machine of rest) machine.ignore([alone]);
    await Promise.all([minority.shows('Writes have stopped here'), majority.shows('Degraded')]);
    const { summary, commands } = await minority.advice(`Writes have stopped at ${PODS[0]}:`);
    expect(summary).to.include('cannot be told from here');
    expect(commands.flat()).not.to.include('--accept-data-loss');
    for (const side of [minority, majority]) expect(await side.column(2)).to.eql(hosts);
    const [[, ...words]] = commands;
    expect(words).to.eql(['status', ...hosts.slice(1)]);
    await eventually(async () =>
      expect((await quorate(rest[0], [...words, '--timeout', '1s']).ended).stdout).to.match(/ leader +yes/),
    );

    for (const machine of machines) machine.heal();
    await Promise.all([minority.shows('Healthy'), majority.shows('Healthy')]);
    expect([...minority.complaints, ...majority.complaints]).to.eql([]);
  });
});
