import { execFile } from 'node:child_process';
import { copyFile, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { build } from 'esbuild';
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
  it('is no parser, cron, TLS, native addon, metrics or command line, for a member in memory', async () => {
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

describe('a bundle made by esbuild', () => {
  const PROGRAM = `
    import { Channel, Counter, Schedule } from 'quorate';
    async function main() {
      for (const stack of process.argv.slice(2)) {
        const properties = stack === 'raft' ? { members: 'A', data_dir: 'data' } : {};
        const channel = await Channel.open(stack, { name: 'A', properties });
        await channel.connect('bundle-' + process.pid);
        new Schedule(channel, 'report', '@daily');
        console.log(stack, await new Counter(channel, 'hits').add(2));
        await channel.close();
      }
    }
    main().catch((error) => console.log(error.message));
  `;
  /** What esbuild needs for any CommonJS dependency, if its output is an ES module. */
  const REQUIRE =
    "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";

  let folder;
  beforeEach(async () => (folder = await mkdtemp(join(tmpdir(), 'quorate-bundle-'))));
  afterEach(() => rm(folder, { recursive: true }));

  async function run(file, options, ...stacks) {
    const { warnings } = await build({
      stdin: { contents: PROGRAM, resolveDir: ROOT },
      outfile: join(folder, file),
      bundle: true,
      platform: 'node',
      ...options,
    });
    expect(warnings).to.eql([]);
    const place = { cwd: folder, env: {}, timeout: 30_000 };
    return (await promisify(execFile)(process.execPath, [file, ...stacks], place)).stdout;
  }

  for (const [file, options] of [
    ['main.mjs', { format: 'esm', banner: { js: REQUIRE } }],
    ['main.cjs', { format: 'cjs' }],
  ]) {
    it(`runs ready stacks and stack files as ${file}, with no node_modules`, async () => {
      const files = ['local.json', 'local.xml'];
      for (const name of files) await copyFile(join(ROOT, 'stacks', name), join(folder, name));
      const stacks = ['local', 'elastic', ...files];
      expect(await run(file, options, ...stacks)).to.equal(stacks.map((stack) => `${stack} 2\n`).join(''));
    });
  }

  it('says what to do if a data directory needs the native addon', async () => {
    expect(await run('main.cjs', {}, 'raft')).to.include('mark that package as external');
  });

  it('runs a data directory with that addon beside it', async () => {
    await symlink(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction');
    expect(await run('main.cjs', { external: ['fs-native-extensions'] }, 'raft')).to.equal('raft 2\n');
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
