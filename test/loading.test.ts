import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { description, version } from '../lib/core/version.js';

const ROOT = join(import.meta.dirname, '..');

/** The debugger knows of every script, whether it was imported, required or built in. */
const PRINT_SCRIPTS = `
  const session = new (await import('node:inspector')).Session();
  const urls = [];
  session.connect();
  session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
  session.post('Debugger.enable');
  process.stdout.write(JSON.stringify(urls), () => process.exit());
`;

/** What a new process holds once it has run `program` on the built package. */
async function loadedBy(program: string): Promise<{ urls: string[]; packages: string[] }> {
  const words = ['--input-type=module', '--eval', program + PRINT_SCRIPTS];
  const { stdout } = await promisify(execFile)(process.execPath, words, { cwd: ROOT, timeout: 30_000 });
  const urls = JSON.parse(stdout) as string[];
  const packages = urls.flatMap((url) => /.*\/node_modules\/([^/]+)/.exec(url)?.[1] ?? []);
  return { urls, packages: [...new Set(packages)] };
}

describe('what a program loads', () => {
  it('is no parser, cron, TLS, metrics or command line, for a member in memory', async () => {
    const { urls, packages } = await loadedBy(`
      const channel = await (await import('quorate')).Channel.open('local');
      await channel.connect();
    `);
    const { dependencies } = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
    expect(packages.filter((name) => name in dependencies)).to.have.members([
      'avsc',
      'fastest-levenshtein',
      'pino',
      'zod',
    ]);
    expect(urls).not.to.include('node:tls');
  });

  it("is no layer, storage or stack file, for 'quorate/client'", async () => {
    const { urls, packages } = await loadedBy(`await import('quorate/client');`);
    expect(packages).not.to.include('zod');
    const unused = /\/lib\/(channel|config|stack|storage\/log)\/|\/protocols\/(?!replica)/;
    expect(urls.filter((url) => unused.test(url))).to.eql([]);
  });

  it('is nothing of the other commands or of stack files, for zk-server', async () => {
    const folder = await mkdtemp(join(tmpdir(), 'quorate-loading-'));
    try {
      const config = join(folder, 'zoo.cfg');
      const dataDir = join(folder, 'data').replaceAll('\\', '/');
      await writeFile(config, `dataDir=${dataDir}\nclientPort=0\nclientPortAddress=127.0.0.1\n`);
      const { urls, packages } = await loadedBy(`
        // Under --eval, commander takes no word for the script's path.
        process.argv.push('zk-server', ${JSON.stringify(config)});
        await new Promise((resolve) => {
          process.stderr.write = (line) => line.includes('Listening for clients') && resolve();
          import('./dist/lib/cli/main.js');
        });
      `);
      expect(packages).to.include('commander');
      for (const name of ['saxes', 'jsonc-parser', 'prom-client']) expect(packages).not.to.include(name);
      const unused =
        /^node:tls$|\/lib\/(admin\/http|cli\/demo|zookeeper\/client)\/|\/operate\/restore|\/client\/survey/;
      expect(urls.filter((url) => unused.test(url))).to.eql([]);
    } finally {
      await rm(folder, { recursive: true });
    }
  });
});

describe('lib/core/version.ts', () => {
  it('repeats package.json', async () => {
    expect(JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'))).to.include({
      version,
      description,
    });
  });
});
