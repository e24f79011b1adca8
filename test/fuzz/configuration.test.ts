import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import fc from 'fast-check';
import { builtIns } from '../../lib/built-in.js';
import { loadStack } from '../../lib/config/index.js';
import { parseJaas } from '../../lib/zookeeper/config/jaas.js';
import { loadSettings } from '../../lib/zookeeper/config/load.js';
import { ROOT, sandbox } from '../support/processes.js';
import { orRefusal, spoilt, survives } from './support.js';

const STACK_REFUSALS = [
  'BAD_STACK',
  'STACK_NOT_FOUND',
  'UNKNOWN_LAYER',
  'UNKNOWN_OPTION',
  'BAD_OPTION',
  'MISSING_SERVICE',
  'INSECURE_BIND',
];
const ready = (extension) =>
  ['raft', 'zab', 'elastic', 'udp'].map((name) =>
    readFileSync(join(ROOT, 'stacks', `${name}.${extension}`), 'utf8'),
  );

const JGROUPS = `<config xmlns="urn:org:jgroups">
<TCP bind_addr="\${jgroups.bind_addr:127.0.0.1}" bind_port="7800" recv_buf_size="150K" thread_pool.max_threads="200"/>
<TCPPING initial_hosts="localhost[7800],localhost[7801]" port_range="2"/>
<MERGE3 min_interval="10s" max_interval="30s"/><FD_SOCK2/><FD_ALL3 timeout="40000" interval="5000"/><VERIFY_SUSPECT2 timeout="1500"/>
<pbcast.NAKACK2 use_mcast_xmit="false"/><UNICAST3/><pbcast.STABLE max_bytes="4M"/><pbcast.GMS join_timeout="2000"/>
<MFC max_credits="2M" min_threshold="0.4"/><FRAG2 frag_size="60K"/>
<raft.ELECTION/><raft.RAFT members="A,B,C" raft_id="\${raft_id:A}"/><raft.REDIRECT/></config>`;

const JAAS = `// Users
Server { org.apache.zookeeper.server.auth.DigestLoginModule required /* one */ user_ada="se\\"cret" user_bob='x'; };`;

const ZOO_CFG = `tickTime=2000
clientPort=2181
minSessionTimeout: 4000
jute.maxbuffer=0xfffff
4lw.commands.whitelist=ruok,\\
  mntr
server.1=127.0.0.1:2888:3888:participant;2181
server.2=[::1]:2889:3889
server.3=localhost:2890:3890:observer
`;

const VALUES = [
  '',
  '-1',
  '0',
  '1e999',
  '9'.repeat(20),
  '0.5',
  'NaN',
  'true',
  'null',
  '__proto__',
  'constructor',
  '${',
  '${a:${b}}',
  '\0',
  'é',
  '[::1]',
  ',',
];
const pieces = fc.constantFrom(
  ...VALUES,
  ...'<>/"\'=&;:{}[]\\\n#',
  '&#0;',
  '<!--',
  '<![CDATA[',
  '<!DOCTYPE a [',
  '/*',
  '\\u12',
);

/** Most edits of bytes stop at the syntax, so whole names and values are swapped too. */
const texts = (valid) =>
  fc.oneof(
    spoilt(fc.constantFrom(...valid), pieces),
    fc
      .tuple(fc.constantFrom(...valid), fc.noBias(fc.nat()), fc.oneof(fc.constantFrom(...VALUES), fc.nat()))
      .map(([text, place, value]) => {
        const words = [...text.matchAll(/\$\{[^}]*\}|[\w.]+/g)];
        const { index, 0: word } = words[place % words.length];
        return (
          text.slice(0, index) +
          (typeof value === 'string' ? value : words[value % words.length][0]) +
          text.slice(index + word.length)
        );
      }),
  );

describe('bad input in configuration files', () => {
  const { directory } = sandbox();

  for (const [kind, valid] of Object.entries({
    XML: ready('xml'),
    JSON: ready('json'),
    JGroups: [JGROUPS],
  })) {
    it(`${kind} stacks`, () => {
      const file = join(directory(), 'stack');
      const load = (text) => {
        writeFileSync(file, text);
        return loadStack(file, { definitions: builtIns.layers, environment: {} });
      };
      for (const text of valid) expect(load(text).layers).not.to.be.empty;
      return survives(texts(valid), (text) => orRefusal(STACK_REFUSALS, () => load(text)), 2);
    });
  }

  it('zoo.cfg', () => {
    const folder = directory();
    writeFileSync(join(folder, 'myid'), '1');
    const load = (text) => {
      writeFileSync(
        join(folder, 'zoo.cfg'),
        Buffer.concat([Buffer.from(`dataDir=${folder}\n`), Buffer.from(text)]),
      );
      return loadSettings(join(folder, 'zoo.cfg'));
    };
    expect(load(ZOO_CFG).settings.ensemble.servers).to.have.length(3);
    return survives(texts([ZOO_CFG]), (text) => orRefusal(['BAD_OPTION'], () => load(text)), 2);
  });

  it('jaas.conf', () => {
    expect(parseJaas(JAAS, 'jaas.conf')).to.have.key('Server');
    return survives(texts([JAAS]), (text) =>
      orRefusal(['BAD_OPTION'], () => parseJaas(String(text), 'jaas.conf')),
    );
  });
});
