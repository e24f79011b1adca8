import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { Status } from '../../lib/zookeeper/protocol/codes.js';
import { makeCertificates } from '../support/certificates.js';
import { eventually, ROOT, sandbox } from '../support/processes.js';
import { APACHE_CLASSPATH, QUICK_JVM, zkSandbox } from '../support/zk-servers.js';
import { ZkWire } from '../support/zk-wire.js';

const PROGRAMS = join(ROOT, 'test/interop/clients');

const CLASSPATH = `${APACHE_CLASSPATH}:/usr/share/java/curator-recipes.jar`;

const linesOf = (text) => text.trimEnd().split('\n');

async function outputOf({ ended }) {
  const { code, stdout, stderr } = await ended;
  expect(code, stdout + stderr).to.equal(0);
  return linesOf(stdout);
}

describe('stock ZooKeeper clients', () => {
  const box = sandbox();
  const start = zkSandbox();
  const startShared = zkSandbox(after);
  let classes;
  let ensemble;

  const java = (program, args, flags = []) =>
    box.start('java', [
      ...[...QUICK_JVM, '-cp', `${classes}:${CLASSPATH}`, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'],
      ...[...flags, program, ...args],
    ]);

  before(async () => {
    classes = mkdtempSync(join(tmpdir(), 'quorate-classes-'));
    const sources = readdirSync(PROGRAMS).filter((name) => name.endsWith('.java'));
    const options = [...QUICK_JVM.map((flag) => `-J${flag}`), '-nowarn', '-cp', CLASSPATH, '-d', classes];
    execFileSync('javac', [...options, ...sources], { cwd: PROGRAMS, stdio: 'pipe' });
    ensemble = await startShared('quorate', { participants: 3 });
  });

  after(() => rmSync(classes, { recursive: true, force: true }));

  /** Runs a client on a fresh server of each kind, and returns what it printed, which must be the same. */
  async function onBoth(options, run) {
    const [apache, ours] = await Promise.all(
      ['apache', 'quorate'].map(async (kind) => run((await start(kind, options(kind))).servers.at(-1))),
    );
    expect(ours).to.eql(apache);
    return ours;
  }

  it('zkCli.sh prints what it prints for Apache', async () => {
    const commands = [
      ...['create /cli hello', 'create -s -e /cli/n-', 'create -c /cli/box', 'ls -R /cli', 'get /cli'],
      ...['set -v 5 /cli stale', 'set -s /cli again', 'delete /cli', 'getAllChildrenNumber /cli'],
      ...[
        'addauth digest alice:secret',
        'setAcl /cli/box auth::crd',
        'getAcl /cli/box',
        'getEphemerals /cli',
      ],
      ...['deleteall /cli', 'ls /', 'get /cli', 'ls /zookeeper', 'quit'],
    ];
    const lines = await onBoth(
      (kind) => (kind === 'quorate' ? { participants: 3 } : {}),
      async ({ connectString }) => {
        const args = ['-waitforconnection', '-timeout', '60000', '-server', connectString];
        const cli = box.start('/usr/share/zookeeper/bin/zkCli.sh', args, {
          env: { CLIENT_JVMFLAGS: QUICK_JVM.join(' ') },
        });
        cli.child.stdin.end(commands.join('\n') + '\n');
        const { stdout, stderr } = await cli.ended;
        // Another thread announces the connection, at a moment of its own.
        const printed = linesOf(stdout + stderr).filter(
          (line) => !/^(Connecting|WATCHER|WatchedEvent|$)/.test(line),
        );
        return printed.map((line) => line.replace(/^(\wZxid|\wtime) = .*/, '$1'));
      },
    );
    expect(lines).to.include.members([
      'Created /cli/n-0000000000',
      'hello',
      'dataVersion = 1',
      'Node not empty: /cli',
    ]);
  });

  it("the C client's cli creates, changes, lists and deletes", async () => {
    const cli = box.start('/usr/lib/zookeeper/bin/cli_mt', ['-h', ensemble.connectString]);
    const said = () => cli.output.stdout + cli.output.stderr;
    const shown = (pattern) => eventually(() => expect(said()).to.match(pattern));
    await shown(/CONNECTED_STATE/);
    for (const [command, answer] of [
      ['create /c', /\[\/c\]: rc = 0/],
      ['create2 +es /c/n-', /name = \/c\/n-0000000000/],
      ['set /c hello', /version=1\t/],
      ['get /c', /value_len = 5\nhello/],
      ['ls /c', /\tn-0000000000/],
      ['delete /c', /\/c: rc = -111/],
    ]) {
      cli.child.stdin.write(`${command}\n`);
      await shown(answer);
    }
  });

  it('kazoo watches, locks, and has its transaction rolled back', async () => {
    const kazoo = box.start('/usr/bin/python3', [join(PROGRAMS, 'kazoo_calls.py'), ensemble.connectString]);
    expect(await outputOf(kazoo)).to.eql([
      ...['/kazoo/n-0000000000', "['n-0000000000']", 'CHILD /kazoo', 'no auth'],
      ...["['RolledBackError', 'BadVersionError', 'RuntimeInconsistency']", 'False', "['private']"],
    ]);
  });

  it("Curator's recipes work", async () => {
    expect(await outputOf(java('Recipes', [ensemble.connectString, 'calm']))).to.eql([
      'mutex turns 30 overlaps 0',
      'read-write lock write beside read false read beside write false',
      'latch [[client0], [client1], [client2]]',
      'selector leaders at once 1',
      'counter distinct 30 highest 30',
      'barrier passed early false',
      'double barrier arrived on entry [3]',
      'caches versions [1, 1, 1, 1]',
      'persistent node came back with here after close null',
    ]);
  });

  for (const consensus of ['zab', 'raft']) {
    it(`Curator's recipes outlive the leader on ${consensus}`, async () => {
      const cluster = await start('quorate', { participants: 3, config: [`quorate.consensus=${consensus}`] });
      const recipes = java('Recipes', [cluster.connectString, 'kill']);
      await recipes.printed(/waiting for the kill/);
      const [leader] = await cluster.leaderFirst();
      await leader.kill();
      recipes.child.stdin.end('\n');
      expect((await outputOf(recipes)).slice(1)).to.eql([
        'mutex overlaps 0',
        'same sessions true same ephemeral nodes true',
      ]);
    });
  }

  it("the Java client's newer calls and its restored watches get Apache's answers", async () => {
    const lines = await onBoth(
      (kind) => (kind === 'quorate' ? { participants: 3 } : {}),
      ({ connectString }) => outputOf(java('StockCalls', [connectString])),
    );
    expect(lines.join('\n')).to.include('type -1 error -101');
    expect(lines.slice(-3)).to.eql([
      'states so far: [] []',
      'Disconnected SyncConnected',
      'after the reconnect: [] [once NodeDeleted /w/box, persistent NodeChildrenChanged /w, ' +
        'once NodeCreated /later, recursive NodeCreated /w/tree/deep]',
    ]);
  });

  it('the Java client logs in by SASL, with the right password only', async () => {
    const folder = box.directory();
    const jaas = (name, section, options) => {
      const module = 'org.apache.zookeeper.server.auth.DigestLoginModule';
      writeFileSync(join(folder, name), `${section} {\n  ${module} required ${options};\n};\n`);
      return [`-Djava.security.auth.login.config=${join(folder, name)}`];
    };
    const flags = jaas('server', 'Server', 'user_alice="secret"');
    const config = ['authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider'];
    const logins = ['wrong', 'secret'].map((word) =>
      jaas(word, 'Client', `username="alice" password="${word}"`),
    );
    const [wrong, right] = await onBoth(
      () => ({ flags, config }),
      (server) => Promise.all(logins.map((login) => outputOf(java('WhoAmI', [server.connectString], login)))),
    );
    expect(wrong).to.eql(['refused']);
    expect(right).to.eql(['accepted', 'ip 127.0.0.1', 'sasl alice', 'acl sasl alice', 'secret']);
  });

  it('the Java client proves its certificate over TLS, which guards its node', async () => {
    const { ca, server: own, issue } = makeCertificates(box.directory());
    const stores = ({ storeFile }) => [
      `ssl.keyStore.location=${storeFile}`,
      `ssl.trustStore.location=${ca.certFile}`,
      'ssl.trustStore.type=PEM',
    ];
    const config = ({ sparePort }) => [
      ...[`secureClientPort=${sparePort}`, 'secureClientPortAddress=127.0.0.1', ...stores(own)],
      'serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory',
      'ssl.hostnameVerification=false',
    ];
    const flags = [
      ...['client.secure=true', 'clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty'],
      ...stores(issue('app', '/O=Shop/CN=app')),
    ].map((setting) => `-Dzookeeper.${setting}`);
    const lines = await onBoth(
      () => ({ config }),
      async ({ sparePort, address }) => {
        const printed = await outputOf(java('WhoAmI', [`127.0.0.1:${sparePort}`], flags));
        const stranger = await ZkWire.open(address);
        const { status } = await stranger.send({ op: 'getData', path: '/mine' });
        stranger.close();
        return [...printed, status];
      },
    );
    expect(lines).to.eql([
      'ip 127.0.0.1',
      'x509 CN=app,O=Shop',
      'acl x509 CN=app,O=Shop',
      'secret',
      Status.noAuth,
    ]);
  });
});
