import { readdirSync } from 'node:fs';
import { join, sep } from 'node:path';
import { expect } from 'chai';
import { builtIns } from '../../lib/built-in.js';
import { loadStack, stackToJson } from '../../lib/config/index.js';
import { Counter } from '../../lib/index.js';
import { expectRefusal } from '../config/fixtures.js';
import { inbox, memberOf, oneView, simulated } from '../support/sim.js';

/* Unchanged files of other projects. They name real interfaces and groups, so they run only in the simulator. */

const FOLDER = process.env.JGROUPS_STACKS;
if (!FOLDER)
  throw new Error("Set JGROUPS_STACKS to the folder that holds other projects' JGroups stack files.");

const NAMES = ['A', 'B', 'C'];
const SERVICE = 'members.example';

const nothing = () => ({});
const hostList = (ips) => ({ 'jgroups.tcpping.initial_hosts': ips.map((ip) => `${ip}[7800]`) });

/** Each whole stack, with the properties that a deployment on these addresses would set. */
const COMPLETE = {
  'artemis-examples/test-jgroups-file_ping.xml': nothing,
  'ehcache-jgroups3/udp.xml': nothing,
  'infinispan-16/default-jgroups-kubernetes.xml': () => ({ 'jgroups.dns.query': SERVICE }),
  'infinispan-16/default-jgroups-tcp.xml': nothing,
  'infinispan-16/default-jgroups-udp.xml': nothing,
  'infinispan-9/default-jgroups-tcp.xml': nothing,
  'jgroups-3.6/tcp.xml': nothing,
  'jgroups-3.6/udp.xml': nothing,
  'jgroups-4.2/tcp.xml': nothing,
  'jgroups-4.2/udp.xml': nothing,
  'jgroups-5.6/fast.xml': nothing,
  'jgroups-5.6/sequencer.xml': nothing,
  'jgroups-5.6/tcp-low-latency.xml': nothing,
  'jgroups-5.6/tcp-new.xml': hostList,
  'jgroups-5.6/tcp-nio-new.xml': hostList,
  'jgroups-5.6/tcp-nio.xml': hostList,
  'jgroups-5.6/tcp.xml': hostList,
  'jgroups-5.6/udp-new.xml': nothing,
  'jgroups-5.6/udp.xml': nothing,
  'jgroups-docker/dns-ping.xml': () => ({ DNS_QUERY: SERVICE }),
  'jgroups-docker/kube.xml': () => ({ KUBERNETES_LABELS: 'app=shop' }),
  'jgroups-raft-1.1/raft.xml': nothing,
  'jgroups-raft-2.0/raft-benchmark.xml': nothing,
  'jgroups-raft-2.0/raft.xml': () => ({ log_dir: 'logs' }),
  'keycloak/default-keycloak-jgroups-udp.xml': nothing,
  'maxwell/raft.xml.example': nothing,
};

const REFUSED = {
  'ehcache-jgroups3/ehcache-distributed-jgroups-connect.xml': ['BAD_STACK', 'The root element is <ehcache>'],
  'infinispan-16/default-jgroups-ec2.xml': ['UNKNOWN_LAYER', 'S3_PING is not supported', 'FILE_PING'],
  'infinispan-16/default-jgroups-tunnel.xml': ['UNKNOWN_LAYER', 'TUNNEL is not supported', 'Use TCP'],
  'jgroups-5.6/comment-test.xml': ['BAD_STACK', 'not well-formed XML', 'another comment'],
  'jgroups-5.6/fork-stacks.xml': ['BAD_STACK', 'The root element is <fork-stacks>'],
  'jgroups-5.6/fork.xml': ['UNKNOWN_LAYER', 'FORK is not supported', 'channel.topic'],
  'jgroups-5.6/nio-default.xml': ['MISSING_SERVICE', 'membership', '<include>'],
  'jgroups-5.6/tcp-default.xml': ['MISSING_SERVICE', 'membership', '<include>'],
  'jgroups-5.6/tunnel.xml': ['UNKNOWN_LAYER', 'TUNNEL is not supported', 'Use TCP'],
  'jgroups-5.6/udp-default.xml': ['MISSING_SERVICE', 'membership', '<include>'],
  'jgroups-docker/gossip.xml': ['UNKNOWN_LAYER', 'TCPGOSSIP is not supported', 'TCPPING'],
};

const load = (source, properties = {}) =>
  loadStack(source, { definitions: builtIns.layers, properties, environment: {} });

async function formsAGroup(sim, file, propertiesFor) {
  const ips = NAMES.map((name) => sim.ipOf(name));
  sim.dns.set(SERVICE, ips);
  for (const name of NAMES) sim.kubernetes.pods.set(name, { ips: [sim.ipOf(name)], labels: { app: 'shop' } });
  const properties = { allow_insecure: true, ...propertiesFor(ips) };
  const channels = [];
  for (const name of NAMES) channels.push(await sim.open(join(FOLDER, file), { name, properties }));
  const inboxes = channels.map(inbox);
  await Promise.all(channels.map((channel) => channel.connect()));
  await oneView(sim, channels, 60_000);

  const large = 'x'.repeat(200_000);
  for (const [place, channel] of channels.entries()) {
    await channel.send(`all from ${channel.name}`);
    await channel.send(`one from ${channel.name}`, { to: memberOf(channels[(place + 1) % NAMES.length]) });
  }
  await channels[0].send(large);
  await sim.sleep(5000);
  for (const [place, texts] of inboxes.entries()) {
    const expected = [...NAMES.map((name) => `all from ${name}`), `one from ${NAMES.at(place - 1)}`, 'large'];
    expect(texts.map((text) => (text === large ? 'large' : text))).to.have.members(expected);
  }

  if (file.includes('raft')) {
    for (const [place, channel] of channels.entries())
      expect(await new Counter(channel, 'hits').add(1)).to.equal(place + 1);
  }
  expect(sim.logs.filter(({ level }) => level === 'warn').map(({ message }) => message)).to.eql([]);
}

describe('real JGroups stack files', () => {
  it('are all listed here', () => {
    const files = readdirSync(FOLDER, { recursive: true }).filter((path) => path.includes('.xml'));
    expect(files.map((path) => path.replaceAll(sep, '/'))).to.have.members(
      Object.keys({ ...COMPLETE, ...REFUSED }),
    );
  });

  for (const [file, propertiesFor] of Object.entries(COMPLETE)) {
    it(`${file} loads, and so does its JSON`, () => {
      const { layers, warnings } = load(join(FOLDER, file), propertiesFor(['10.0.0.1']));
      expect(warnings).to.eql([]);
      expect(load(stackToJson(layers)).layers).to.eql(layers);
    });

    it(
      `${file} forms a group of three that delivers messages`,
      simulated((sim) => formsAGroup(sim, file, propertiesFor)),
    );
  }

  for (const [file, [code, ...words]] of Object.entries(REFUSED)) {
    it(`${file} is refused`, () =>
      expectRefusal(() => load(join(FOLDER, file)), code, file.split('/')[1], ...words));
  }
});
