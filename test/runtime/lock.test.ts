import { once } from 'node:events';
import { mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { expect } from 'chai';
import { realDisk } from '../../lib/runtime/disk.js';
import { lockByOpening, lockWithFlock } from '../../lib/runtime/file-lock.js';
import { ROOT, sandbox } from '../support/processes.js';

const HOLDER = join(ROOT, 'test/support/lock-holder.js');
const tryLock = (folder) => realDisk.tryLock(join(folder, 'quorate.lock'));

async function isFree(folder) {
  const lock = await tryLock(folder);
  await lock?.release();
  return lock !== undefined;
}

describe('the lock of a directory', () => {
  const { node, start, directory } = sandbox();

  it('keeps out this process under any path, however long, and leaves only the empty lock file', async () => {
    const parent = directory();
    const folder = join(parent, 'é'.repeat(100));
    mkdirSync(folder);
    symlinkSync(folder, join(parent, 'link'));
    const lock = await tryLock(folder);
    expect([await isFree(folder), await isFree(join(parent, 'link'))]).to.eql([false, false]);
    expect(await isFree(directory())).to.equal(true);
    await Promise.all([lock.release(), lock.release()]);
    expect([readdirSync(folder), readdirSync(parent).length]).to.eql([['quorate.lock'], 2]);
    expect(await isFree(folder)).to.equal(true);
  });

  it('holds when its files are deleted', async () => {
    const folder = directory();
    const lock = await tryLock(folder);
    for (const name of readdirSync(folder)) rmSync(join(folder, name));
    expect(await isFree(folder)).to.equal(false);
    await lock.release();
  });

  it('is freed by a kill, although a child of the holder lives on', async () => {
    const folder = directory();
    const holder = node([HOLDER, folder, 'child']);
    const [, child] = await holder.printed(/child (\d+)\nholds/);
    try {
      expect(await isFree(folder)).to.equal(false);
      holder.child.kill('SIGKILL');
      await holder.ended;
      expect(await isFree(folder)).to.equal(true);
      expect(readdirSync(folder)).to.eql(['quorate.lock']);
    } finally {
      process.kill(Number(child));
    }
  });

  it('is freed when its worker thread ends', async () => {
    const folder = directory();
    const worker = new Worker(HOLDER, { argv: [folder], execArgv: [], stdout: true });
    try {
      expect(String(await once(worker.stdout, 'data'))).to.equal('holds\n');
      expect(await isFree(folder)).to.equal(false);
    } finally {
      await worker.terminate();
    }
    expect(await isFree(folder)).to.equal(true);
  });

  it("can be taken under Node's permission model", async () => {
    const folder = directory();
    const known = (flag) => process.allowedNodeEnvironmentFlags.has(flag);
    const model = [
      known('--permission') ? '--permission' : '--experimental-permission',
      ...['--allow-net'].filter(known),
    ];
    const holder = node([...model, `--allow-fs-read=*`, `--allow-fs-write=${folder}`, HOLDER, folder]);
    await holder.printed(/holds/);
    expect(await isFree(folder)).to.equal(false);
  });

  it('can be taken when the application holds every descriptor', async () => {
    const text = `
      const { openSync, writeSync } = await import('node:fs');
      const { realDisk } = await import('./dist/lib/runtime/disk.js');
      (await import('./dist/lib/runtime/descriptors.js')).keepReserve();
      try { for (;;) openSync('/dev/null', 'r'); } catch {}
      writeSync(1, typeof (await realDisk.tryLock('${directory()}/quorate.lock')).release);`;
    const limited = [
      '-c',
      'ulimit -n 100 && exec "$@"',
      '_',
      process.execPath,
      '--input-type=module',
      '--eval',
      text,
    ];
    expect(await start('sh', limited).ended).to.eql({ code: 0, stdout: 'function', stderr: '' });
  });

  it('outlasts the program flock, which takes it on a shared file system', async () => {
    const path = join(directory(), 'quorate.lock');
    const lock = await lockWithFlock(path);
    expect(await lockWithFlock(path)).to.equal(undefined);
    lock.release();
    (await lockWithFlock(path)).release();
  });

  it('is refused where an exclusive open is silently ignored', () => {
    expect(() => lockByOpening(join(directory(), 'quorate.lock'), 0)).to.throw('ignores locks');
  });
});
