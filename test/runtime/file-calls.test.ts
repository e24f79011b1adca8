import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { realDisk } from '../../lib/runtime/disk.js';
import { writeFully } from '../../lib/storage/directory.js';
import { sandbox } from '../support/processes.js';
import { rejection } from '../support/sim.js';

describe('file calls on threads of our own', () => {
  const { node, start, directory } = sandbox();
  const importing = `const { realDisk } = await import('./dist/lib/runtime/disk.js');`;
  const program = (text) => ['--input-type=module', '--eval', importing + text];

  it('write and read more than the shared buffer holds', async () => {
    const parts = [randomBytes(5), randomBytes(9 * 2 ** 20), randomBytes(5)];
    const file = await realDisk.open(join(directory(), 'file'), 'create');
    await writeFully(file, 3, parts);
    expect((await file.read(3, 2 ** 24)).equals(Buffer.concat(parts))).to.be.true;
    await file.close();
  });

  it('go on while one of them hangs', async () => {
    const folder = directory();
    execFileSync('mkfifo', [join(folder, 'fifo')]);
    const hanging = realDisk.open(join(folder, 'fifo'), 'read');
    expect(await realDisk.list(folder)).to.eql(['fifo']);
    closeSync(openSync(join(folder, 'fifo'), 'w'));
    await (await hanging).close();
  });

  it("never reach the file that has taken a closed one's descriptor", async () => {
    const folder = directory();
    const file = await realDisk.open(join(folder, 'first'), 'create');
    await Promise.all([file.write(0, [Buffer.from('kept')]), file.close()]);
    const next = await realDisk.open(join(folder, 'next'), 'create');
    await file.close();
    expect((await rejection(file.write(0, [Buffer.from('stray')]))).code).to.equal('EBADF');
    expect([readFileSync(join(folder, 'first'), 'utf8'), await next.size()]).to.eql(['kept', 0]);
    await next.close();
  });

  it("run none of the application's preloads, and let the process end", async () => {
    const preload = join(directory(), 'preload.cjs');
    writeFileSync(preload, `require('node:fs').writeSync(1, 'preloaded ')`);
    const text = `console.log(await realDisk.list('absent').catch(({ code }) => code));`;
    const env = { NODE_OPTIONS: `--require ${preload}` };
    expect(await node(program(text), { env }).ended).to.eql({
      code: 0,
      stdout: 'preloaded ENOENT\n',
      stderr: '',
    });
  });

  it("are left to the pool under Node's permission model, and stay within what that allows", async () => {
    const [allowed, forbidden] = [directory(), directory()];
    const text = `
      for (const folder of ${JSON.stringify([allowed, forbidden])}) {
        const synced = realDisk.open(folder + '/file', 'create').then((file) => file.sync().then(file.close));
        console.log(await synced.then(() => realDisk.syncDirectory(folder)).catch(({ code }) => code));
      }`;
    const model = process.allowedNodeEnvironmentFlags.has('--permission')
      ? '--permission'
      : '--experimental-permission';
    const flags = [model, '--allow-worker', '--allow-fs-read=*', `--allow-fs-write=${allowed}`];
    // Some releases forbid every sync, which must then be refused by name.
    const probe = `fs.promises.open('${allowed}/probe', 'w').then((file) => file.sync().then(() => file.close()))`;
    const maySync = (await node([...flags, '-e', probe]).ended).code === 0;
    expect((await node([...flags, ...program(text)]).ended).stdout).to.equal(
      `${maySync ? 'undefined' : 'BAD_OPTION'}\nERR_ACCESS_DENIED\n`,
    );
  });

  it('use the reserve when the application holds every descriptor, and give it back', async () => {
    const text = `
      const { openSync } = await import('node:fs');
      const { lazyImport } = await import('./dist/lib/runtime/lazy-import.js');
      (await import('./dist/lib/runtime/descriptors.js')).keepReserve();
      const { stdout } = process;
      const takeAll = () => { try { for (;;) openSync('/dev/null', 'r'); } catch {} };
      for (let round = 0; round < 40; round++) {
        takeAll();
        await realDisk.list('lib');
        await (await realDisk.open('package.json', 'read')).close();
        takeAll();
        await realDisk.syncDirectory('lib');
      }
      await lazyImport(() => stdout.write('begun'))().catch(({ code }) => stdout.write(code));`;
    const limited = ['-c', 'ulimit -n 100 && exec "$@"', '_', process.execPath, ...program(text)];
    expect(await start('sh', limited).ended).to.eql({ code: 0, stdout: 'EMFILE', stderr: '' });
  });
});
