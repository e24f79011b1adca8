import { expect } from 'chai';
import { formatClientConfig, splitWords } from '../../lib/cli/zk/format.js';
import { complete } from '../../lib/cli/zk/prompt.js';
import { Shell } from '../../lib/cli/zk/shell.js';
import { CLI, sandbox } from '../support/processes.js';
import { zkSandbox } from '../support/zk-servers.js';

describe('quorate zk', () => {
  const start = zkSandbox(after);
  const { node } = sandbox();
  let server;
  const zk = (...args) => node([CLI, 'zk', '-server', server.connectString, ...args]);
  function piped(...lines) {
    const shell = zk();
    shell.child.stdin.end(lines.join('\n'));
    return shell.ended;
  }

  before(async () => {
    [server] = (await start('quorate', { flags: ['-Dzookeeper.extendedTypesEnabled=true'] })).servers;
  });

  it('runs one command, whose words it leaves alone, and tells failure by its exit code', async () => {
    expect(await zk('create', '/one', '--', '--version').ended).to.include({
      code: 0,
      stdout: 'Created /one\n',
    });
    const { stdout } = await zk('get', '-s', '/one').ended;
    expect(stdout).to.match(/^--version\ncZxid = 0x\w+\nctime = \w{3} \w{3} \d\d \d\d:\d\d:\d\d \S+ \d{4}\n/);
    expect(stdout).to.match(/dataLength = 9\nnumChildren = 0\n$/);
    const missing = await zk('stat', '/none').ended;
    expect(missing).to.include({ code: 1, stdout: '' });
    expect(missing.stderr).to.include('Node does not exist: /none');
  });

  it('prints what zkCli does for its commands', async () => {
    const script = [
      ['create /t', 'Created /t'],
      ['# a comment'],
      ['get /t', 'null'],
      ['create -s -e /t/e- "two words"', 'Created /t/e-0000000000'],
      ['get /t/e-0000000000', 'two words'],
      ['create -c /t/c', 'Created /t/c'],
      ['create -t 600000 /t/c/ttl {"a":1}', 'Created /t/c/ttl'],
      ['get -b /t/c/ttl', 'eyJhIjoxfQ=='],
      ['ls /t', '[c, e-0000000000]'],
      ['ls -R /t', '/t', '/t/c', '/t/e-0000000000', '/t/c/ttl'],
      ['getEphemerals /t', '[/t/e-0000000000]'],
      ['getAllChildrenNumber /t', '3'],
      ['set -v 0 /t -5'],
      ['sync /t', 'Sync is OK'],
      ['redo 1', '-5'],
      ['addauth digest ann:pw'],
      ['setAcl -R /t auth::cdrwa'],
      ['setAcl /t/c world:anyone:rd'],
      ['getAcl /t/c', "'world,'anyone", ': dr'],
      ['close'],
      ['connect'],
      ['whoami', 'Auth scheme: User', 'ip: 127.0.0.1'],
      ['addauth digest ann:pw'],
      ['deleteall /t'],
      ['create /t', 'Created /t'],
      ['delete -v -1 /t'],
      ['quit'],
      ['ls /t'],
    ];
    const { code, stdout, stderr } = await piped(...script.map(([line]) => line));
    expect([code, stderr]).to.eql([0, '']);
    expect(stdout.trimEnd().split('\n')).to.eql(script.flatMap(([, ...output]) => output));
  });

  it('prints events while it waits for input, unless told not to', async () => {
    const shell = zk();
    const quiet = ['printwatches off', 'stat -w /w', 'set /w 1', 'printwatches on'];
    const removed = ['get -w /w', 'removewatches /w -d', 'addWatch /w', 'history'];
    shell.child.stdin.write(['create /w', ...quiet, ...removed, ''].join('\n'));
    await shell.printed(/8 - history/);
    await zk('create', '/w/child').ended;
    await shell.printed(/WATCHER::\n\nWatchedEvent state:SyncConnected type:NodeCreated path:\/w\/child/);
    shell.child.stdin.write('quit\n');
    const { code, stdout } = await shell.ended;
    expect([code, stdout.match(/type:\w+/g)]).to.eql([0, ['type:WatchRemoved', 'type:NodeCreated']]);
  });

  it('says what is wrong with each bad line, goes on, and fails at the end', async () => {
    const script = {
      'craete /a': 'Did you mean "create"?',
      'set /a': 'Usage: set',
      'ls -x /': "unknown option '-x'",
      'create /a two words': 'no ACL entry',
      'get a': 'must start with "/"',
      'create -c -e /a': 'container cannot also be ephemeral',
      'delete -v one /a': 'whole number',
      'set /a "open': 'not closed',
      'deleteall /': 'does not take the root',
      'deleteall /none': 'Node does not exist',
      'reconfig -add a -members b': 'or else the whole list',
      'redo 99': 'no command 99',
    };
    const { code, stdout, stderr } = await piped(...Object.keys(script), 'sync /');
    expect([code, stdout]).to.eql([1, 'Sync is OK\n']);
    const lines = stderr.split('\n');
    Object.values(script).forEach((text, place) => expect(lines[place]).to.include(text));
  });

  it('names the server that it cannot reach', async () => {
    const nowhere = `127.0.0.1:${server.sparePort}`;
    const { code, stderr } = await node([CLI, 'zk', '--server', nowhere, '--connect-timeout', '1', 'ls', '/'])
      .ended;
    expect(code).to.equal(1);
    expect(stderr).to.include(nowhere).and.include('check the addresses');
  });

  it('completes commands and paths', async () => {
    const shell = new Shell(server.connectString, {});
    await shell.connect();
    try {
      expect(await complete(shell, 'del')).to.eql([['delete', 'deleteall'], 'del']);
      expect(await complete(shell, 'ls -s /zoo')).to.eql([['/zookeeper'], '/zoo']);
      expect(await complete(shell, 'get /zookeeper/c')).to.eql([['/zookeeper/config'], '/zookeeper/c']);
      expect(await complete(shell, 'get /none/')).to.eql([[], '/none/']);
    } finally {
      await shell.close();
    }
  });

  it('splits words and shortens a configuration as zkCli does', () => {
    expect(splitWords(`set  /a '' "it's" {"a":"b"}`)).to.eql(['set', '/a', '', "it's", '{"a":"b"}']);
    const config = 'server.1=a:1:2:participant;a:3\nserver.2=b:1:2:observer;b:3\nversion=1f';
    expect(formatClientConfig(config)).to.equal('1f a:3,b:3');
  });
});
