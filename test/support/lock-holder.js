// Tries the lock of a directory, prints `holds` or `refused`, and stays. With `contend`, it takes turns with others.
import { spawn } from 'node:child_process';
import { mkdirSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { realDisk } from '../../dist/lib/runtime/disk.js';

const [directory, mode] = process.argv.slice(2);
// After the imports, since the user may have no access to them.
if (process.env.HOLDER_UID) process.setuid(Number(process.env.HOLDER_UID));
const tryLock = () => realDisk.tryLock(join(directory, 'quorate.lock'));

if (mode === 'contend') {
  console.log('ready');
  // Each line starts a round, in which all try at once. Nobody releases until the next line.
  let lock;
  for await (const line of createInterface(process.stdin)) {
    if (line.startsWith('try')) lock = await tryLock();
    else if (line.startsWith('release')) await lock?.release();
    else await takeTurns();
    console.log(line, lock ? 'holds' : 'refused');
  }
} else {
  const lock = await tryLock();
  if (mode === 'child') console.log('child', spawn('sleep', ['60'], { stdio: 'ignore' }).pid);
  console.log(lock ? 'holds' : 'refused');
  if (lock) setInterval(() => {}, 1000);
}

/** A second holder would fail to make the folder. */
async function takeTurns() {
  for (let turns = 0; turns < 30;) {
    const lock = await tryLock();
    if (!lock) continue;
    mkdirSync(join(directory, 'inside'));
    await sleep(1);
    rmdirSync(join(directory, 'inside'));
    await lock.release();
    turns++;
  }
}
