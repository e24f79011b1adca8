import { once } from 'node:events';
import { chownSync, mkdirSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import { ROOT, sandbox } from '../support/processes.js';

const HOLDER = join(ROOT, 'test/support/lock-holder.js');

describe('the lock of a directory that containers share', () => {
  const { start, directory } = sandbox();

  /** Runs the holder with a network and mounts of its own, after a shell command. Its process id is the child's. */
  const contained = (setUp, folder, ...words) =>
    start('unshare', [
      '--net',
      '--mount',
      'sh',
      '-c',
      `${setUp} && exec "$@"`,
      '_',
      process.execPath,
      HOLDER,
      folder,
      ...words,
    ]);

  /** Each sees the volume at a path of its own, which is too long for a socket's address. */
  function onVolume(volume, ...words) {
    const path = join(directory(), 'v'.repeat(120));
    mkdirSync(path);
    return contained(`mount --bind ${volume} ${path}`, path, ...words);
  }

  const outcomeOf = async (holder) => (await holder.printed(/holds|refused/))[0];

  async function kill({ child, ended }) {
    child.kill('SIGKILL');
    await ended;
  }

  it('holds against another namespace of processes', async () => {
    const volume = directory();
    const namespaces = ['--pid', '--kill-child', '--mount-proc', '--net'];
    const inPod = () => start('unshare', [...namespaces, process.execPath, HOLDER, volume]);
    expect(await outcomeOf(inPod())).to.equal('holds');
    expect(await outcomeOf(inPod())).to.equal('refused');
  });

  it('holds while its holder is frozen with a full backlog, and until it is killed', async () => {
    const volume = directory();
    const holder = onVolume(volume);
    expect(await outcomeOf(holder)).to.equal('holds');
    holder.child.kill('SIGSTOP');
    const path = join(
      volume,
      readdirSync(volume).find((name) => name.startsWith('.')),
    );
    let refusal;
    while (!refusal) {
      const socket = connect({ path });
      await once(socket, 'connect').catch((error) => (refusal = error));
      socket.destroy();
    }
    expect(refusal.code).to.equal('EAGAIN');
    expect(await outcomeOf(onVolume(volume))).to.equal('refused');
    await kill(holder);
    expect(await outcomeOf(onVolume(volume))).to.equal('holds');
  });

  it('goes to exactly one of many that try at once, after a release and after a kill', async () => {
    const volume = directory();
    let contenders = Array.from({ length: 8 }, () => onVolume(volume, 'contend'));
    await Promise.all(contenders.map(({ printed }) => printed(/ready/)));
    async function holdersAfter(order) {
      for (const { child } of contenders) child.stdin.write(`${order}\n`);
      const answers = await Promise.all(
        contenders.map(({ printed }) => printed(new RegExp(`${order} (\\w+)\n`))),
      );
      return contenders.filter((_, place) => answers[place][1] === 'holds');
    }
    await holdersAfter('take turns');
    for (let round = 1; contenders.length > 0; round++) {
      const holders = await holdersAfter(`try ${round}`);
      expect(holders.length, `holders in round ${round}`).to.equal(1);
      if (round % 5 > 0) await holdersAfter(`release ${round}`);
      else {
        await kill(holders[0]);
        contenders = contenders.filter((one) => one !== holders[0]);
      }
    }
    expect(readdirSync(volume), 'the lock file and the last socket').to.have.length(2);
  });

  describe('between users', () => {
    const USER = 4321;
    const asUser = (volume) => contained(`export HOLDER_UID=${USER}`, volume);

    async function heldByRoot(volume) {
      const holder = contained('true', volume);
      expect(await outcomeOf(holder)).to.equal('holds');
      for (const name of ['', 'quorate.lock']) chownSync(join(volume, name), USER, USER);
      return holder;
    }

    it("keeps the directory's owner out while root has it, and no longer", async () => {
      const volume = directory();
      chownSync(volume, USER, USER);
      const holder = await heldByRoot(volume);
      expect(await outcomeOf(asUser(volume))).to.equal('refused');
      await kill(holder);
      expect(await outcomeOf(asUser(volume))).to.equal('holds');
    });

    it('names the socket that a change of owner has missed, and the cure', async () => {
      const volume = directory();
      await kill(await heldByRoot(volume));
      const { stderr } = await asUser(volume).ended;
      expect(stderr).to.match(/cannot be locked. Its socket \.quorate\.lock-\w+ is another user's.*chown -R/);
    });
  });

  it('is refused, with the cure, if its path is long and /proc is missing', async () => {
    const folder = join(directory(), 'v'.repeat(120));
    mkdirSync(folder);
    const { stderr } = await contained('mount -t tmpfs none /proc', folder).ended;
    expect(stderr).to.include('Mount /proc, or use a path of at most 76 bytes');
  });

  // hugetlbfs stands for NFS: it is not known to be local, and needs no server.
  describe('on a file system that may have other hosts', () => {
    const mounting = (folder) => `mount -t hugetlbfs none ${folder}`;

    it("is the system's own lock on the file", async () => {
      const volume = directory();
      const holder = contained(mounting(volume), volume);
      expect(await outcomeOf(holder)).to.equal('holds');
      const beside = (...words) => start('nsenter', [`--target=${holder.child.pid}`, '--mount', ...words]);
      expect((await beside('ls', '-A', volume).ended).stdout).to.equal('quorate.lock\n');
      const contender = beside(process.execPath, HOLDER, volume, 'contend');
      contender.child.stdin.write('try 1\n');
      expect(await outcomeOf(contender)).to.equal('refused');
      await kill(holder);
      contender.child.stdin.write('try 2\n');
      expect((await contender.printed(/try 2 (\w+)\n/))[1]).to.equal('holds');
    });

    it('is refused, with the cure, if flock is missing', async () => {
      const volume = directory();
      const holder = contained(`${mounting(volume)} && export PATH=/usr/bin`, volume, 'contend');
      await holder.printed(/ready/);
      // Only now, since Node itself may be in there.
      const hiding = ['mount', '-t', 'tmpfs', 'none', '/usr/bin'];
      await start('nsenter', [`--target=${holder.child.pid}`, '--mount', ...hiding]).ended;
      holder.child.stdin.end('try\n');
      const { stderr } = await holder.ended;
      expect(stderr).to.include(`${volume} cannot be locked`).and.include('Install util-linux');
    });
  });
});
