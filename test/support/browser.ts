import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const FLAGS = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map(
  (one) => `--disable-${one}`,
);

/** The Chromium that is on the PATH. */
export function launchBrowser() {
  const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: FLAGS });
}
