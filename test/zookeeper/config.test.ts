import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import fc from 'fast-check';
import { QuorateError } from '../../lib/core/errors.js';
import { connectSecurely, createSecureServer } from '../../lib/runtime/tls.js';
import { parseJaas } from '../../lib/zookeeper/config/jaas.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { formatServerEntry, parseServerEntry } from '../../lib/zookeeper/config/server-entry.js';
import { makeCertificates } from '../support/certificates.js';

const AUTH = 'org.apache.zookeeper.server.auth';
const JAAS = 'java.security.auth.login.config';
const SUPER_DIGEST = 'super:D/InIHSb7yEEbrWz8b9l71RjZJU=';
const PASSWORD = 'hunter2';
const THREE = {
  myid: 1,
  'server.1': 'a:2888:3888',
  'server.2': 'b:2888:3888',
  'server.3': 'c:2888:3888:observer',
};

/** The message of the error that `action` must throw. */
function refusal(action) {
  try {
    action();
  } catch (error) {
    expect(error).to.be.instanceOf(QuorateError).with.property('code', 'BAD_OPTION');
    expect(error.message).not.to.include(PASSWORD);
    return error.message;
  }
  expect.fail('It was accepted.');
}

function acceptsOrRefuses(action) {
  try {
    action();
  } catch (error) {
    expect(error).to.be.instanceOf(QuorateError).with.property('code', 'BAD_OPTION');
  }
}

const soup = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), size: 'medium' });

describe('ZooKeeper settings', () => {
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), 'quorate-zoo-'))));
  after(() => rmSync(folder, { recursive: true }));
  afterEach(() => rmSync(join(folder, 'myid'), { force: true, recursive: true }));

  function write(name, content) {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  }
  /** `text` begins on line 2. */
  const loadFile = (text, flags) => loadSettings(write('zoo.cfg', `dataDir=${folder}\n${text}`), flags);
  const load = (keys, flags) => loadSettings({ dataDir: 'data', clientPort: 2181, myid: 0, ...keys }, flags);
  const settingsOf = (keys, flags) => load(keys, flags).settings;
  const notesOf = (keys, flags) => load(keys, flags).notes.join('\n');
  const jaas = (text) => ({ [JAAS]: write('jaas.conf', text) });
  const serverSection = (options) => `Server {\n  ${AUTH}.DigestLoginModule required\n  ${options};\n};`;

  describe('a server line', () => {
    for (const [text, shown] of [
      ['h:2888:3888', 'h:2888:3888:participant'],
      ['h:2888:3888;2181', 'h:2888:3888:participant;0.0.0.0:2181'],
      ['zk_1.local:1:2:OBSERVER ; 10.0.0.1:3;', 'zk_1.local:1:2:observer;10.0.0.1:3'],
      ['[2001:db8::1]:1:2;[0:0:0:0:0:0:0:0]:3', '[2001:db8::1]:1:2:participant;[::]:3'],
    ]) {
      it(`shows ${text} in full, and reads that back`, () => {
        expect(formatServerEntry(parseServerEntry(7, text))).to.equal(`server.7=${shown}`);
        expect(parseServerEntry(7, shown)).to.eql(parseServerEntry(7, text));
      });
    }

    for (const [text, cause] of [
      ['h:2888', 'host:peerPort:electionPort'],
      ['2001:db8::1:2888:3888', 'in brackets'],
      ['h:2888:65536', '"65536" where a port'],
      ['h:1:1', 'two different ports'],
      ['h:1:2:voter', '"voter" as its role'],
      ['a b:1:2', '"a b" where a host'],
      ['a:1:2|b:1:2', 'several addresses'],
      ['h:1:2;3;4', 'secureClientPort'],
      ['h:1:2;::1:3', 'where a client address'],
    ]) {
      it(`refuses ${text}`, () => expect(refusal(() => parseServerEntry(1, text))).to.include(cause));
    }
  });

  describe('zoo.cfg', () => {
    it('has the defaults of ZooKeeper, but keeps to loopback and says so', () => {
      const { settings, notes } = loadFile('clientPort=2181');
      expect(settings).to.deep.include({
        serverId: 0,
        ensemble: undefined,
        consensus: 'zab',
        clientAddress: { host: '127.0.0.1', port: 2181 },
        tickTime: 3000,
        minSessionTimeout: 6000,
        maxSessionTimeout: 60_000,
        maxClientCnxns: 60,
        maxFrameBytes: 0xfffff,
        fourLetterWords: new Set(['srvr']),
        skipAcl: false,
        saslUsers: undefined,
        requiredSchemes: [],
      });
      expect(notes).to.have.length(1);
      expect(notes[0]).to.include('127.0.0.1:2181').and.include('clientPortAddress');
    });

    it("loads what kazoo's test harness writes", () => {
      write('myid', '2');
      const text = `clientPort=20010\nmaxClientCnxns=0\nadmin.serverPort=20013
        authProvider.1=${AUTH}.SASLAuthenticationProvider\n4lw.commands.whitelist=*\nreconfigEnabled=true
        initLimit=4\nsyncLimit=2\npeerType=participant
        server.2=localhost:20012:20011:participant\nserver.1=localhost:20002:20001:participant`;
      const { settings, notes } = loadFile(text, {
        'file.encoding': 'UTF-8',
        'readonlymode.enabled': 'true',
        'zookeeper.log.dir': 'log',
        'zookeeper.root.logger': 'INFO,CONSOLE',
        'zookeeper.DigestAuthenticationProvider.superDigest': SUPER_DIGEST,
        ...jaas(''),
      });
      expect(settings).to.deep.include({
        serverId: 2,
        clientAddress: { host: 'localhost', port: 20010 },
        maxClientCnxns: 0,
        fourLetterWords: 'all',
        readOnlyMode: true,
        reconfigEnabled: true,
        superDigest: SUPER_DIGEST,
        saslUsers: undefined,
      });
      expect(settings.ensemble.servers.map(({ id }) => id)).to.eql([1, 2]);
      expect(notes.join()).not.to.include('not a known key');
    });

    it('reads a BOM, any line ending, colons, spaces, escapes and continuations, by path or URL', () => {
      const lines = ['\ufeff# a', '! b', ' tickTime : 500 \t', 'clientPort 1', 'dataDir=a\\:b\\\\c/é'];
      lines.push('4lw.commands.whitelist=ruok, \\', '   mntr');
      for (const ending of ['\n', '\r\n', '\r']) {
        const { settings } = loadSettings(pathToFileURL(write('zoo.cfg', lines.join(ending))));
        expect(settings).to.deep.include({
          tickTime: 500,
          dataDir: 'a:b\\c/é',
          fourLetterWords: new Set(['srvr', 'ruok', 'mntr']),
        });
      }
    });

    for (const [line, cause] of [
      ['tickTime=2000 # two seconds', 'has a comment after it'],
      ['dataDir=/data # fast disk', 'has a comment after it'],
      ['dataDir=C:\\zookeeper\\data', 'single backslashes'],
      ['dataDir=/data\\\nmaxCnxns=1', 'joins the next line'],
      ['dataDir="/data"', 'in quotes'],
      ['dataDir=${HOME}/data', 'variables'],
      ['dataDir=', 'Give a path'],
      ['tickTime=2s', 'with no unit'],
      ['tickTime=0', 'from 1 to'],
      ['reconfigEnabled=yes', 'true or false'],
      ['clientPortAddress=host:2181', 'with no port'],
      ['jute.maxbuffer=0x700001', 'to 7340032'],
      ['maxSessionTimeout=60', 'in milliseconds'],
      ['quorate.consensus=paxos', 'zab or raft'],
      ['quorate.maxStateSize=much', 'a size such as'],
      ['quorate.allowInsecur=true', 'Did you mean quorate.allowInsecure?'],
      ['server.one=a:1:2', 'no number'],
      ['server1=a:1:2', 'Write server.1'],
      ['server.1=a:1', 'host:peerPort:electionPort'],
    ]) {
      it(`refuses ${JSON.stringify(line)}, with the line and the cure`, () => {
        expect(refusal(() => loadFile(`clientPort=2181\r\n\r\n${line}`)))
          .to.include('zoo.cfg:4: ')
          .and.include(cause);
      });
    }

    it('names the cause when the file is absent, a folder or UTF-16, or lacks a key', () => {
      expect(refusal(() => loadSettings(join(folder, 'absent')))).to.include('There is no file');
      expect(refusal(() => loadSettings(folder))).to.include('path of a configuration file');
      for (const bom of ['', '\ufeff']) {
        const file = write('zoo.cfg', Buffer.from(`${bom}dataDir=data`, 'utf16le'));
        expect(refusal(() => loadSettings(file))).to.include('Save it as UTF-8');
      }
      expect(refusal(() => loadSettings({ datadir: 'data' }))).to.include('Is "datadir"');
      expect(refusal(() => loadFile(''))).to.include('clientPort is not set');
      expect(refusal(() => load({ ssl: { password: PASSWORD } }))).to.include('Write keys flat');
    });

    it('takes the last of two values, and notes it', () => {
      const { settings, notes } = loadFile('clientPort=1\nclientPort=2');
      expect(settings.clientAddress.port).to.equal(2);
      expect(notes[0]).to.match(/zoo.cfg:3: clientPort overrides .*zoo.cfg:2/);
    });

    it('prefers the file to a flag, except where ZooKeeper reads only the flag', () => {
      const flags = { 'zookeeper.snapCount': '5', 'jute.maxbuffer': '0x200000' };
      expect(settingsOf({}, flags)).to.include({ snapCount: 5, maxFrameBytes: 2 ** 21 });
      const keys = { snapCount: 9, 'jute.maxbuffer': 4096 };
      expect(settingsOf(keys)).to.include({ snapCount: 9, maxFrameBytes: 4096 });
      expect(settingsOf(keys, flags)).to.include({ snapCount: 9, maxFrameBytes: 2 ** 21 });
    });

    it('honours limits, timeouts and features', () => {
      const keys = {
        ...{ tickTime: 100, minSessionTimeout: -1, maxSessionTimeout: 9000, maxCnxns: 7, maxClientCnxns: -1 },
        ...{ globalOutstandingLimit: 3, localSessionsEnabled: 'TRUE', localSessionsUpgradingEnabled: true },
        ...{ extendedTypesEnabled: true, 'readonlymode.enabled': true, 'quorate.consensus': 'RAFT' },
        ...{ 'znode.container.checkIntervalMs': 50, 'znode.container.maxNeverUsedIntervalMs': 60 },
      };
      expect(settingsOf(keys)).to.deep.include({
        ...{ minSessionTimeout: 200, maxSessionTimeout: 9000, maxCnxns: 7, maxClientCnxns: 0 },
        ...{ globalOutstandingLimit: 3, localSessions: true, localSessionsUpgrading: true },
        ...{ extendedTypes: true, consensus: 'raft', fourLetterWords: new Set(['srvr', 'isro']) },
        ...{ containerCheckIntervalMs: 50, containerMaxNeverUsedMs: 60 },
      });
    });

    it('notes typos and what has no effect, without values', () => {
      const keys = { tickTme: 1, forceSync: 'no', dataLogDir: 'log', 'ssl.keyStore.password': PASSWORD };
      expect(notesOf({ ...keys, '4lw.commands.whitelist': 'rouk' }, { 'java.awt.headless': 'true' }))
        .to.include('Did you mean tickTime?')
        .and.include('Did you mean ruok?')
        .and.include('synced to disk): forceSync')
        .and.include('dataLogDir has no effect')
        .and.include('no secureClientPort): ssl.keyStore.password')
        .and.include('JVM): java.awt.headless')
        .and.not.include(PASSWORD);
      expect(settingsOf(keys).dataLogDir).to.equal('log');
    });
  });

  describe('an ensemble', () => {
    const lines = 'clientPort=1\nserver.1=a:1:2\nserver.2=b:1:2';

    it('reads myid with a BOM or line ending', () => {
      for (const text of ['2', '2\n', '\ufeff2\r\n', ' 02 \n\n']) {
        write('myid', text);
        expect(loadFile(lines).settings.serverId).to.equal(2);
      }
    });

    it('refuses a myid that is absent, unusable or not among the servers', () => {
      expect(refusal(() => loadFile(lines))).to.include("Write this server's number");
      for (const [text, cause] of [
        ['', 'from 0 to 255'],
        ['server.1', 'from 0 to 255'],
        ['256', 'from 0 to 255'],
        ['3', 'the servers are 1, 2'],
      ]) {
        write('myid', text);
        expect(refusal(() => loadFile(lines)))
          .to.include(join(folder, 'myid'))
          .and.include(cause);
      }
    });

    it('leaves the file alone when an object has the id', () => {
      mkdirSync(join(folder, 'myid'));
      expect(settingsOf({ ...THREE, dataDir: folder }).serverId).to.equal(1);
    });

    it('runs one server line standalone, with any myid, unless told otherwise', () => {
      write('myid', 'replace this text');
      expect(loadFile('server.1=a:1:2;2181').settings).to.deep.include({
        serverId: 0,
        ensemble: undefined,
        clientAddress: { host: '127.0.0.1', port: 2181 },
      });
      const { ensemble } = settingsOf({ myid: 1, 'server.1': 'a:1:2', standaloneEnabled: false });
      expect(ensemble.servers).to.have.length(1);
    });

    it("lets the server's line decide over peerType", () => {
      const { settings, notes } = load({ ...THREE, myid: 3, peerType: 'participant' });
      expect(settings.ensemble.servers[2].role).to.equal('observer');
      expect(notes.join()).to.include('peerType has no effect');
    });

    const wildcard = { 'server.1': '0.0.0.0:1:2' };
    for (const [keys, bindHost, advertisedHost] of [
      [{}, 'a', 'a'],
      [{ quorumListenOnAllIPs: true }, '0.0.0.0', 'a'],
      [{ quorumListenOnAllIPs: true, 'server.1': '[::1]:1:2' }, '::', '::1'],
      [wildcard, '0.0.0.0', hostname()],
      [{ ...wildcard, 'quorate.advertisedHost': 'a' }, '0.0.0.0', 'a'],
      [{ ...wildcard, 'server.2': '127.0.0.1:3:4', 'server.3': 'localhost:5:6' }, '0.0.0.0', '127.0.0.1'],
    ]) {
      it(`chooses the peer addresses for ${JSON.stringify(keys)}`, () => {
        const { ensemble } = settingsOf({ ...THREE, ...keys });
        expect(ensemble).to.include({ bindHost, advertisedHost, allowInsecure: false });
        expect(ensemble.servers[0].peer.host).to.equal(advertisedHost);
      });
    }

    for (const [keys, host] of [
      [{}, 'a'],
      [{ clientPortAddress: '[::1]' }, '::1'],
      [{ 'server.1': 'a:1:2;2181', clientPort: '' }, 'a'],
      [{ 'server.1': 'a:1:2;2181', clientPortAddress: '0.0.0.0' }, '0.0.0.0'],
      [{ 'server.1': 'a:1:2;0.0.0.0:2181' }, '0.0.0.0'],
      [{ 'server.1': 'a:1:2;0.0.0.0:2181', clientPortAddress: 'x' }, 'x'],
      [{ 'server.1': 'a:1:2;x:2181', clientPortAddress: '0.0.0.0' }, 'x'],
    ]) {
      it(`serves clients at ${host} for ${JSON.stringify(keys)}`, () => {
        expect(settingsOf({ ...THREE, ...keys }).clientAddress).to.eql({ host, port: 2181 });
      });
    }

    for (const [keys, cause] of [
      [{ 'server.1': 'a:1:2;2182' }, 'clientPort disagrees'],
      [{ 'server.1': 'a:1:2;x:2181', clientPortAddress: 'y' }, 'clientPortAddress disagrees'],
      [{ 'server.2': 'A:2888:3888' }, 'has the address a:2888'],
      [{ 'server.02': 'd:1:2' }, 'has the id 2'],
      [{ 'server.2': '0.0.0.0:1:2' }, "only this server's own line"],
      [{ 'server.2': 'b:1:2:observer' }, 'standaloneEnabled=false'],
      [{ 'server.1': 'a:1:2:observer', 'server.2': 'b:1:2:observer' }, 'needs one'],
      [{ dynamicConfigFile: 'dynamic' }, 'Move it into that file'],
    ]) {
      it(`refuses ${JSON.stringify(keys)}`, () => {
        expect(refusal(() => load({ ...THREE, ...keys }))).to.include(cause);
      });
    }

    it('takes the servers, and nothing else, from a dynamic file', () => {
      const dynamic = (text) => settingsOf({ myid: 2, dynamicConfigFile: write('zoo.cfg.dynamic.1', text) });
      const servers = 'server.1=a:1:2\nserver.2=b:1:2:participant;x:2181\n';
      expect(dynamic(`${servers}version=100`).clientAddress).to.eql({ host: 'x', port: 2181 });
      expect(refusal(() => dynamic(`${servers}tickTime=1`))).to.include('dynamic.1:3: tickTime');
      expect(refusal(() => dynamic(`${servers}group.1=1:2`))).to.include('hierarchical');
      expect(refusal(() => dynamic(''))).to.include('no server.N line');
    });
  });

  describe('access', () => {
    it('reads the super users', () => {
      const keys = { superUser: 'a', 'superUser.2': 'b', 'X509AuthenticationProvider.superUser': 'CN=a,O=b' };
      expect(settingsOf(keys)).to.deep.include({ saslSuperUsers: ['a', 'b'], x509SuperUser: 'CN=a,O=b' });
      const plain = { 'DigestAuthenticationProvider.superDigest': `super:${PASSWORD}` };
      expect(refusal(() => load(plain))).to.include('openssl sha1');
    });

    it('turns ACLs off only where ZooKeeper would', () => {
      expect(settingsOf({ skipACL: 'yes' }).skipAcl).to.be.true;
      expect(settingsOf({}, { 'zookeeper.skipACL': 'yes' }).skipAcl).to.be.true;
      expect(settingsOf({ skipACL: 'no' }).skipAcl).to.be.false;
      for (const [keys, flags] of [
        [{ skipACL: true }],
        [{ 'zookeeper.skipACL': 'yes' }],
        [{}, { skipACL: 'yes' }],
      ]) {
        expect(refusal(() => load(keys, flags))).to.include('leaves ACLs on');
      }
    });

    it('reads the users of jaas.conf, past comments and other sections', () => {
      const options = `// a\n user_a="x\\"y;//" /* b */ user_b = 'z' user_c=bare "user_d@e"="\${pw}" debug=true`;
      const flags = {
        ...jaas(`\ufeffClient { Other optional; };\r\n${serverSection(options)}`),
        pw: 'given',
      };
      const users = Object.fromEntries(settingsOf({}, flags).saslUsers);
      expect(users).to.eql({ a: 'x"y;//', b: 'z', c: 'bare', 'd@e': 'given' });
    });

    it('takes the section that is named, and has no SASL without one', () => {
      const flags = jaas(serverSection('user_super="a"').replace('Server', 'Zoo'));
      expect(settingsOf({}, flags).saslUsers).to.be.undefined;
      const keys = { 'sasl.serverconfig': 'Zoo', 'SASLAuthenticationProvider.superPassword': 'b' };
      expect(settingsOf(keys, flags).saslUsers).to.eql(new Map([['super', 'b']]));
      expect(refusal(() => load({ 'sasl.serverconfig': 'Zo' }, flags))).to.include('Did you mean Zoo?');
    });

    for (const [text, cause] of [
      [serverSection(`user_a="${PASSWORD}`), ':3: A quote or comment is left open'],
      [serverSection(`user_a "${PASSWORD}"`), ':3: Expected ='],
      [serverSection(`user_a="a";\nuser_b="${PASSWORD}"`), ':4: Expected "required"'],
      [serverSection(`user_a="\${${PASSWORD}}"`), ':2: user_a has a ${...}'],
      [serverSection('').repeat(2), ':4: Server is there twice'],
      ['Server { com.sun.security.auth.module.Krb5LoginModule required; };', ':1: Kerberos'],
      ['Server { com.example.Ldap required; };', ':1: The login module'],
    ]) {
      it(`refuses a jaas.conf with "${cause}"`, () => {
        expect(refusal(() => load({}, jaas(text)))).to.include(`jaas.conf${cause}`);
      });
    }

    it('demands SASL by any of the keys for it, and only where it can be given', () => {
      for (const keys of [
        { sessionRequireClientSASLAuth: true },
        { 'zookeeper.sessionRequireClientSASLAuth': true },
        { requireClientAuthScheme: 'SASL' },
        { 'enforce.auth.enabled': true, 'enforce.auth.schemes': 'sasl' },
      ]) {
        const settings = settingsOf(
          { ...keys, allowSaslFailedClients: true },
          jaas(serverSection('user_a=b')),
        );
        expect(settings).to.deep.include({ requiredSchemes: ['sasl'], allowSaslFailedClients: false });
        expect(refusal(() => load(keys))).to.include('jaas.conf');
      }
      expect(settingsOf({ allowSaslFailedClients: true }).allowSaslFailedClients).to.be.true;
    });

    it('checks the enforced schemes', () => {
      const enforce = (schemes, keys) =>
        settingsOf({ 'enforce.auth.enabled': true, 'enforce.auth.schemes': schemes, ...keys })
          .requiredSchemes;
      expect(enforce('digest, x509')).to.eql(['digest', 'x509']);
      expect(enforce('digest', { 'enforce.auth.enabled': false })).to.eql([]);
      expect(refusal(() => enforce(''))).to.include('enforce.auth.schemes is not set');
      expect(refusal(() => enforce('ldap'))).to.include('List some of');
      expect(refusal(() => enforce('x509'))).to.include('secureClientPort');
      expect(refusal(() => enforce('digest', { requireClientAuthScheme: 'sasl' }))).to.include('in common');
    });

    for (const [key, refused, harmless] of [
      ['sslQuorum', true, false],
      ['quorum.auth.enableSasl', true, false],
      ['client.portUnification', true, false],
      ['kerberos.removeHostFromPrincipal', true, false],
      ['audit.enable', true, false],
      ['enforceQuota', true, false],
      ['multiAddress.enabled', true, false],
      ['DigestAuthenticationProvider.enabled', false, true],
      ['DigestAuthenticationProvider.digestAlg', 'SHA-256', 'SHA1'],
      ['authProvider.1', 'com.example.Ldap', `${AUTH}.X509AuthenticationProvider`],
      ['weight.1', 2, ''],
      ['oraclePath', 'oracle', ''],
      ['java.security.krb5.conf', 'krb5.conf', ''],
    ]) {
      it(`refuses ${key}=${refused} in the file or as a flag`, () => {
        expect(refusal(() => load({ [key]: refused }))).to.include(key);
        for (const flag of [key, `zookeeper.${key}`]) {
          expect(refusal(() => load({}, { [flag]: String(refused) }))).to.include(`-D${flag}`);
        }
        expect(load({ [key]: harmless })).to.eql(load({}));
      });
    }
  });

  describe('the secure port', () => {
    let made;
    before(() => (made = makeCertificates(folder)));
    const secure = (keys) =>
      settingsOf({
        secureClientPort: 0,
        'ssl.keyStore.location': made.server.storeFile,
        'ssl.trustStore.location': made.ca.certFile,
        ...keys,
      }).secure;

    it('gives options that serve a client with a certificate, by the suite that was named', async () => {
      const { address, tls } = secure({ 'ssl.ciphersuites': 'TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,NONE' });
      const server = createSecureServer(tls, (socket, subject) => socket.end(subject));
      await once(server.listen(address), 'listening');
      const { key, cert } = made.client;
      const client = connectSecurely(
        { ...address, port: server.address().port },
        { key, cert, ca: made.ca.cert },
      );
      try {
        await once(client, 'secureConnect');
        expect(client.getCipher().name).to.equal('ECDHE-ECDSA-AES256-GCM-SHA384');
        expect(String(await once(client, 'data'))).to.equal('CN=client');
      } finally {
        client.destroy();
        server.close();
      }
    });

    it('needs client certificates unless told otherwise, and an authority for them', () => {
      expect(secure().tls.clientAuth).to.equal('need');
      const untrusting = { 'ssl.trustStore.location': '' };
      expect(secure({ ...untrusting, 'ssl.clientAuth': 'NONE' }).tls.clientAuth).to.equal('none');
      expect(refusal(() => secure(untrusting))).to.include('ssl.trustStore.location is not set');
    });

    it('opens an encrypted key with a password or a password file', () => {
      const encryption = { type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'a #b' };
      const store = made.server.cert + createPrivateKey(made.server.key).export(encryption);
      const open = (keys) => secure({ 'ssl.keyStore.location': write('store.pem', store), ...keys }).tls;
      expect(open({ 'ssl.keyStore.password': 'a #b' }).passphrase).to.equal('a #b');
      expect(open({ 'ssl.keyStore.passwordPath': write('password', 'a #b\r\n') }).passphrase).to.equal(
        'a #b',
      );
      expect(refusal(() => open({ 'ssl.keyStore.password': PASSWORD }))).to.include('cannot be read');
      expect(refusal(() => open({}))).to.include('ssl.keyStore.password');
    });

    it('allows only the versions that were named', () => {
      for (const [keys, minVersion, maxVersion] of [
        [{ 'ssl.protocol': 'TLS' }, 'TLSv1.2', 'TLSv1.3'],
        [{ 'ssl.protocol': 'TLSv1.3' }, 'TLSv1.3', 'TLSv1.3'],
        [{ 'ssl.protocol': 'TLSv1.3', 'ssl.enabledProtocols': 'TLSv1.1,TLSv1.2' }, 'TLSv1.2', 'TLSv1.2'],
        [{ 'ssl.ciphersuites': 'TLS_AES_256_GCM_SHA384' }, 'TLSv1.3', 'TLSv1.3'],
      ]) {
        expect(secure(keys).tls).to.include({ minVersion, maxVersion });
      }
    });

    it('refuses a store that it cannot use, and says how to convert one', () => {
      const { key, cert } = made.server;
      for (const [name, content, cause] of [
        ['store.jks', '', 'keytool -importkeystore'],
        ['store.p12', '', 'PEM: openssl pkcs12'],
        ['store', Buffer.from('feedfeed', 'hex'), 'keytool -importkeystore'],
        ['store.pem', cert, 'no private key'],
        ['store.pem', key, 'no PEM certificate'],
        ['store.pem', key + made.client.cert, 'first certificate is not for'],
        ['store.pem', key + cert.replace('MII', 'AAA'), 'damaged certificate'],
      ]) {
        expect(refusal(() => secure({ 'ssl.keyStore.location': write(name, content) }))).to.include(cause);
      }
    });

    for (const [keys, cause] of [
      [{ 'ssl.crl': true }, 'revocation'],
      [{ 'ssl.ocsp': true }, 'revocation'],
      [{ 'ssl.clientHostnameVerification': true }, 'host names'],
      [{ 'ssl.protocol': 'TLSv1.1' }, 'allows only TLSv1.1'],
      [{ 'ssl.protocol': 'TLSv1.2', 'ssl.ciphersuites': 'TLS_AES_256_GCM_SHA384' }, 'no suite for TLSv1.2'],
      [{ 'ssl.cipherSuites': 'TLS_AES_256_GCM_SHA384' }, 'Did you mean ssl.ciphersuites?'],
      [{ secureClientPort: 2181 }, 'are the same'],
    ]) {
      it(`refuses ${JSON.stringify(keys)}`, () => expect(refusal(() => secure(keys))).to.include(cause));
    }
  });

  describe('arbitrary input', () => {
    const check = (texts, action, numRuns) =>
      fc.assert(
        fc.property(fc.oneof(texts, fc.string({ unit: 'binary' })), (text) =>
          acceptsOrRefuses(() => action(text)),
        ),
        { seed: 1, numRuns },
      );

    it('never crashes the server line parser', () => {
      check(
        soup(...'h : : ; [ ] ::1 1 2 observer | é'.split(' '), ' '),
        (text) => parseServerEntry(1, text),
        2000,
      );
    });

    it('never crashes the JAAS parser', () => {
      const texts = soup(...'Server { } ; = " \' \\ /* */ // a required'.split(' '), ' ', '\n');
      check(texts, (text) => parseJaas(text, 'jaas.conf'), 2000);
    });

    it('never crashes the loader', () => {
      write('myid', '1');
      const keys =
        'server.1 server.2 tickTime clientPortAddress secureClientPort superUser __proto__ dataLogDir';
      const values = fc.oneof(fc.constantFrom('a:1:2', 'b:1:2;3', '1'), soup(...'\\u0:;#[-1 \r\n'));
      const lines = fc.array(fc.tuple(fc.constantFrom(...keys.split(' ')), values), { maxLength: 4 });
      const texts = lines.map((pairs) => pairs.map((pair) => pair.join('=')).join('\n'));
      check(texts, (text) => loadFile(`clientPort=3\n${text}`), 500);
    });

    it('gets through the largest files of one repeated piece', () => {
      for (const piece of ['\\', '\\\n', ' ', '"', '/*', '${', '%a', ':', '[', 'a']) {
        const text = piece.repeat(900_000 / piece.length);
        acceptsOrRefuses(() => loadFile(`dataLogDir=${text}\nclientPort=1`));
        acceptsOrRefuses(() => loadFile(`server.1=${text}`));
        acceptsOrRefuses(() => load({}, jaas(serverSection(`user_a="${text}"`))));
      }
    });
  });
});
