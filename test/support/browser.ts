import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { chromium } from 'playwright-core';
import { eventually } from './processes.js';

const FLAGS = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map(
  (one) => `--disable-${one}`,
);

/** The Chromium that is on the PATH. */
export function launchBrowser() {
  const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: FLAGS });
}

/** The same, on a host of a `Lan`. It leaves a script in the directory. */
export async function launchBrowserOn(host, directory) {
  // A new link gains its link-local address after a second or two. Chromium would then abort its requests.
  const ready = [...host.inside, ...'ip -6 address show dev eth0 scope link -tentative'.split(' ')];
  await eventually(() => expect(execFileSync('ip', ready, { encoding: 'utf8' })).to.include('inet6'));
  const executablePath = join(directory, 'chromium');
  writeFileSync(executablePath, `#!/bin/sh\nexec ip ${host.inside.join(' ')} chromium "$@"\n`, {
    mode: 0o700,
  });
  return chromium.launch({ executablePath, args: [...FLAGS, '--no-proxy-server'] });
}
