import { fork } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, constants, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { appendSome, RealBench, record, recordsOf, rejection } from './harness.js';

const modeOf = (path) => statSync(path).mode & 0o777;

describe('storage in real files', () => {
  let bench;
  beforeEach(() => (bench = new RealBench()));
  afterEach(() => bench.closeAll());

  it('is locked by another process until that is killed, and then has all that it reported durable', async () => {
    const child = fork(new URL('appending-process.ts', import.meta.url), [bench.directory], {
      execArgv: ['--import=tsx'],
    });
    const exited = once(child, 'exit');
    let reported = 0;
    try {
      await new Promise((resolve, reject) => {
        child.on('message', (index) => (reported = index) > 200 && resolve());
        child.on('exit', () => reject(new Error('the other process ended by itself')));
      });
      await rejection(bench.open(), 'DATA_DIR_LOCKED');
    } finally {
      child.kill('SIGKILL');
      await exited;
    }
    const { log } = await bench.open();
    expect(log.last.index).to.be.at.least(reported);
    expect(recordsOf(log)).to.deep.equal(Array.from({ length: log.last.index }, (_, n) => record(n + 1)));
  });

  it('has its log open for writes that sync themselves, since no fdatasync follows them', async () => {
    const { log } = await bench.open();
    await new Promise((resolve) => {
      log.onDurable = resolve;
      appendSome(log, 1);
    });
    const segment = join(
      bench.directory,
      readdirSync(bench.directory).find((name) => name.startsWith('log-')),
    );
    const descriptor = readdirSync('/proc/self/fd').find(
      (fd) => statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false })?.ino === statSync(segment).ino,
    );
    const [, flags] = /flags:\s*(\d+)/.exec(readFileSync(`/proc/self/fdinfo/${descriptor}`, 'utf8'));
    expect(parseInt(flags, 8) & constants.O_DSYNC).to.equal(constants.O_DSYNC);
  });

  it('is private to its owner', async () => {
    const storage = await bench.open();
    appendSome(storage.log, 1);
    await bench.snapshot(storage, storage.log.last);
    await storage.close();
    expect([bench.directory, dirname(bench.directory)].map(modeOf)).to.deep.equal([0o700, 0o700]);
    expect((await bench.names()).map(bench.path).map(modeOf)).to.deep.equal(Array(6).fill(0o600));
  });

  it('closes a directory and files that were open to others, and leaves the parent alone', async () => {
    const storage = await bench.open();
    appendSome(storage.log, 1);
    await bench.snapshot(storage, storage.log.last);
    await storage.close();
    await bench.writeFile('ballot.tmp', 'left over');
    const files = (await bench.names()).map(bench.path);
    for (const path of files) chmodSync(path, 0o666);
    for (const path of [bench.directory, dirname(bench.directory)]) chmodSync(path, 0o755);

    await bench.open();
    expect([bench.directory, dirname(bench.directory)].map(modeOf)).to.deep.equal([0o700, 0o755]);
    expect(files.map(modeOf)).to.deep.equal(Array(7).fill(0o600));
    expect(bench.warnings).to.deep.equal([]);
  });

  for (const [what, share] of Object.entries({
    "holds somebody's dot files": () => bench.writeFile('.profile', ''),
    'is sticky': () => chmodSync(bench.directory, 0o1755),
    'is the working directory': () => process.chdir(bench.directory),
  })) {
    it(`warns of an open directory that ${what}, and does not change it`, async () => {
      const home = process.cwd();
      mkdirSync(bench.directory, { recursive: true });
      chmodSync(bench.directory, 0o755);
      await share();
      await bench.open().finally(() => process.chdir(home));
      expect([bench.directory, bench.path('ballot')].map(modeOf)).to.deep.equal([0o755, 0o600]);
      expect(bench.warnings.join()).to.include('chmod 700');
    });
  }

  it('says so if its path is a file', async () => {
    await bench.writeFile('file', '');
    const error = await rejection(bench.open({ directory: bench.path('file') }), 'DISK_FAILED');
    expect(error.message).to.include(bench.path('file'));
  });
});
