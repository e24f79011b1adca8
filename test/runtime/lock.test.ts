import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { expect } from 'chai';
import { realDisk } from '../../lib/runtime/disk.js';
import { lockByOpening, lockWithFlock } from '../../lib/runtime/file-lock.js';
import { Directory } from '../../lib/storage/directory.js';
import { DamagedStorage } from '../../lib/storage/open/damaged-storage.js';
import { readIdentity } from '../../lib/storage/open/identity.js';
import { openStorage } from '../../lib/storage/open/open-storage.js';
import { realClock, seededRandom } from '../storage/harness.js';
import { ROOT, sandbox } from '../support/processes.js';
import { rejection } from '../support/sim.js';
import { fixtureOf, readFolder } from '../upgrades/world.js';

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

  describe('that release 0.1.0 has', () => {
    /** Takes the lock as that release does: F_OFD_SETLK for writing, on the whole file. */
    async function holdAsOldRelease(folder) {
      const script = `open(F, '>>', $ARGV[0]); $lock = pack('s x62', 1); fcntl(F, 37, $lock) or die; $| = 1; print 'holds'; <STDIN>`;
      const holder = start('perl', ['-e', script, join(folder, 'quorate.lock')]);
      await holder.printed(/holds/);
      return holder;
    }

    it('keeps a start and a repair from changing the directory, until that process has ended', async () => {
      const folder = directory();
      cpSync(fixtureOf(1, 'raft'), folder, { recursive: true });
      const holder = await holdAsOldRelease(folder);
      const files = readFolder(folder);
      const { owner } = await readIdentity(new Directory(realDisk, folder));
      const options = { directory: folder, owner, segmentBytes: 4096, failed: expect.fail };
      const log = { warn: expect.fail };
      const env = { disk: realDisk, clock: realClock, random: seededRandom(1), log };
      for (const open of [openStorage, DamagedStorage.open]) {
        const { code, message } = await rejection(open(env, options));
        expect([code, message.includes('Quorate 0.1.0')], message).to.eql(['DATA_DIR_LOCKED', true]);
      }
      expect(readFolder(folder)).to.eql(files);
      await holdAsOldRelease(directory());
      holder.child.kill('SIGKILL');
      await holder.ended;
      await (await openStorage(env, options)).close();
    });
  });

  it('is refused where an exclusive open is silently ignored', () => {
    expect(() => lockByOpening(join(directory(), 'quorate.lock'), 0)).to.throw('ignores locks');
  });
});
