import { fork } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect } from 'chai';
import { appendSome, RealBench, record, recordsOf, rejection } from './harness.js';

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

  it('is private to its owner', async () => {
    const storage = await bench.open();
    appendSome(storage.log, 1);
    await bench.snapshot(storage, storage.log.last);
    await storage.close();
    const modeOf = (path) => statSync(path).mode & 0o777;
    expect([bench.directory, dirname(bench.directory)].map(modeOf)).to.deep.equal([0o700, 0o700]);
    expect((await bench.names()).map(bench.path).map(modeOf)).to.deep.equal(Array(6).fill(0o600));
  });

  it('says so if its path is a file', async () => {
    await bench.writeFile('file', '');
    const error = await rejection(bench.open({ directory: bench.path('file') }), 'DISK_FAILED');
    expect(error.message).to.include(bench.path('file'));
  });
});
