import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';

const FLAGS = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map(
  (one) => `--disable-${one}`,
);

/** The Chromium that is on the PATH. */
export function launchBrowser() {
  const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: FLAGS });
}

/** The same, on a host of a `Lan`. It leaves a script in the directory. */
export function launchBrowserOn(host, directory) {
  const executablePath = join(directory, 'chromium');
  writeFileSync(executablePath, `#!/bin/sh\nexec ip ${host.inside.join(' ')} chromium "$@"\n`, {
    mode: 0o700,
  });
  return chromium.launch({ executablePath, args: [...FLAGS, '--no-proxy-server'] });
}
