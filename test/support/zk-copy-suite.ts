import { expect } from 'chai';
import { TreeCopy } from '../../lib/cli/zk/copy.js';
import { digestAclEntry, OPEN_ACL, Permission } from '../../lib/zookeeper/client/index.js';
import { CLI, sandbox } from './processes.js';
import { cuttableEnv, clientSandbox } from './zk-client.js';
import { zkSandbox } from './zk-servers.js';

const ANN = { auth: [{ scheme: 'digest', auth: 'ann:pw' }] };
const ANNS_ACL = [digestAclEntry('ann', 'pw')];
const READABLE = [{ scheme: 'world', id: 'anyone', perms: Permission.read }];

/** Every node below `root` with its data and ACL. */
async function dump(client, root, path = '') {
  const [{ data }, { acl }] = await Promise.all([client.getData(root + path), client.getAcl(root + path)]);
  const children = await client.getChildren(root + path);
  const below = await Promise.all(children.map((child) => dump(client, root, `${path}/${child}`)));
  return Object.assign({ [path]: { data, acl } }, ...below);
}

export function copySuite(sourceKind, targetKind) {
  const start = zkSandbox(after);
  const connect = clientSandbox();
  const { node } = sandbox();
  let from, to, source, target;
  const quorateCopy = (...args) => node([CLI, 'zk', 'copy', ...args]).ended;
  const copy = (path, ...flags) => quorateCopy(from + path, to + path, ...flags);

  before(async () => {
    [from, to] = (await Promise.all([start(sourceKind), start(targetKind)])).map((zk) => zk.connectString);
  });
  beforeEach(async () => {
    [source, target] = await Promise.all([connect(from, ANN), connect(to, ANN)]);
  });

  it('copies data and ACLs, even ones that shut it out, and says what it skips', async () => {
    await source.create('/all', null);
    await source.create('/all/empty', '', { container: true });
    await source.create('/all/guarded', Buffer.of(0, 255), { acl: ANNS_ACL });
    await source.create('/all/guarded/frozen');
    await Promise.all(
      Array.from({ length: 300 }, (_, name) => source.create(`/all/guarded/frozen/${name}`, 'x')),
    );
    await source.setAcl('/all/guarded/frozen', READABLE);
    const expected = await dump(source, '/all');
    await source.create('/all/mine', '', { ephemeral: true });

    const { code, stdout, stderr } = await copy('/', '--source-auth', 'digest:ann:pw');
    expect(code, stderr).to.equal(0);
    expect(stdout).to.include('304 created').and.include('1 ephemeral, and /zookeeper');
    expect(await dump(target, '/all')).to.eql(expected);
  });

  it('carries sequence counters over, or says which it has not', async () => {
    await source.create('/queue', '', { acl: ANNS_ACL });
    const items = await Promise.all(
      Array.from({ length: 1500 }, () => source.create('/queue/', '', { sequential: true })),
    );
    await source.multi(items.slice(0, -1).map((path) => ({ op: 'delete', path })));
    const auth = ['--source-auth', 'digest:ann:pw', '--target-auth', 'digest:ann:pw'];

    const limited = await copy('/queue', ...auth, '--max-counter-steps', '100');
    expect(limited.code).to.equal(1);
    expect(limited.stderr).to.match(/under \/queue is 1, and 1500 on the source.*--max-counter-steps 1499/);
    const { code, stdout, stderr } = await copy('/queue', ...auth);
    expect(code, stderr).to.equal(0);
    expect(stdout).to.include('2 already there').and.include('counters raised: 1');
    expect(await target.getChildren('/queue')).to.eql(['0000001499']);
    expect(await target.create('/queue/', '', { sequential: true })).to.equal('/queue/0000001500');
  });

  it('overwrites only when asked', async () => {
    await Promise.all([source.create('/both', 'new', { acl: ANNS_ACL }), source.create('/both/child')]);
    await Promise.all([target.create('/both', 'old'), target.create('/both/extra')]);
    const kept = await copy('/both', '--source-auth', 'digest:ann:pw');
    expect([kept.code, String((await target.getData('/both')).data)]).to.eql([1, 'old']);
    expect(kept.stderr).to.match(/\/both is there with other data.*--overwrite/);
    expect((await copy('/both', '--source-auth', 'digest:ann:pw', '--overwrite')).code).to.equal(0);
    const extra = { '/extra': { data: Buffer.alloc(0), acl: OPEN_ACL } };
    expect(await dump(target, '/both')).to.eql({ ...(await dump(source, '/both')), ...extra });
  });

  it('reports what it cannot read, and copies the rest', async () => {
    await source.multi([
      { op: 'create', path: '/part' },
      { op: 'create', path: '/part/open' },
      { op: 'create', path: '/part/secret', acl: ANNS_ACL },
      { op: 'create', path: '/part/masked', acl: [...ANNS_ACL, ...READABLE] },
    ]);
    const { code, stderr } = await copy('/part');
    expect([code, await target.getChildren('/part')]).to.eql([1, ['open']]);
    expect(stderr)
      .to.match(/\/part\/secret .*could not be read/)
      .and.match(/\/part\/masked .*ADMIN/);
  });

  it('does not copy a tree into itself for ever, and refuses a missing source', async () => {
    await Promise.all([source.create('/self'), source.create('/self/a')]);
    expect((await quorateCopy(`${from}/self`, `${from}/self/old/1`)).code).to.equal(0);
    expect(await source.getChildren('/self/old/1')).to.include('a');
    expect(await source.exists('/self/old/1/old/1')).to.equal(undefined);
    const missing = await copy('/missing');
    expect([missing.code, await target.exists('/missing')]).to.eql([1, undefined]);
    expect(missing.stderr).to.include('Node does not exist: /missing (on the source)');
  });

  for (const mishap of ['a lost connection', 'an interruption']) {
    it(`leaves the true ACLs after ${mishap}`, async () => {
      const root = `/${mishap}`;
      await source.create(root, '', { acl: ANNS_ACL });
      await Promise.all(Array.from({ length: 300 }, (_, name) => source.create(`${root}/${name}`)));
      const { env, cut, heal } = cuttableEnv();
      const client = await connect(to, { env });
      const stop = new AbortController();
      const watch = () => (mishap === 'an interruption' ? stop.abort() : (cut(), heal()));
      await client.exists(`${root}/${(await source.getChildren(root))[0]}`, { watch });
      const options = { overwrite: false, maxCounterSteps: 0, signal: stop.signal, problem: expect.fail };
      const error = await new TreeCopy({ client: source, root }, { client, root }, options)
        .run()
        .catch((e) => e);
      expect(error).to.equal(stop.signal.reason);
      expect((await target.getAcl(root)).acl).to.eql(ANNS_ACL);
      expect((await target.getChildren(root)).length === 300).to.equal(!error);
    });
  }
}
