import { join } from 'node:path';
import { expect } from 'chai';
import { builtIns } from '../../lib/built-in.js';
import { check } from '../../lib/cli/check.js';
import { loadStack, stackToJson } from '../../lib/config/index.js';
import { PROTOCOLS } from '../../lib/config/jgroups/table.js';
import { oneView, rejection, simulated } from '../support/sim.js';
import { expectRefusal, layer, scratchFiles } from './fixtures.js';

const TCP = '<TCP/><TCPPING/>';
const GROUP = '<pbcast.NAKACK2/><UNICAST3/><pbcast.GMS/><FRAG2/>';

describe('a stack of JGroups', () => {
  const save = scratchFiles();
  const definitions = [...builtIns.layers, layer({ name: 'AUDIT' }), layer({ name: 'TRACE' })];
  const file = (protocols) => save('stack.xml', `<config xmlns="urn:org:jgroups">${protocols}</config>`);
  const load = (protocols, options = {}) =>
    loadStack(file(protocols), { definitions, environment: {}, ...options });
  const namesOf = (protocols) =>
    load(protocols)
      .layers.map(({ definition }) => definition.name)
      .join(' ');
  const notesOf = (protocols) => load(protocols).notes.join('\n');
  const optionsOf = (protocols, options = {}) =>
    Object.fromEntries(
      stackToJson(load(protocols, options).layers).protocols.map((each) => [each.protocol, each]),
    );

  describe('its protocols', () => {
    it('fold into our layers, are absorbed or are left out, each with a note', () => {
      const stack = `<org.jgroups.protocols.TCP_NIO2 thread_pool.max_threads="9"/><MPING/><MERGE3/><FD_SOCK2/>
        <FD/><FD_ALL3/><VERIFY_SUSPECT2/><BARRIER/><NAKACK4/><UNICAST4/><pbcast.STABLE/><pbcast.GMS/><MFC/>
        <FRAG4/><pbcast.STATE_SOCK/><STOMP port="1"/>`;
      expect(namesOf(stack)).to.equal(
        'TCP PING MERGE FD_SOCK FD_ALL VERIFY_SUSPECT NAKACK UNICAST GMS FRAG STATE_TRANSFER',
      );
      expect(notesOf(stack))
        .to.match(/stack.xml:1: .*thread_pool.max_threads is left out: .*no threads/)
        .and.include('stack.xml:2: pbcast.STABLE is absorbed by NAKACK: ')
        .and.include('stack.xml:3: STOMP is left out: ');
    });

    it('are completed and put in an order that works', () => {
      const stack = '<UDP/><PING/><pbcast.NAKACK/><SEQUENCER/><pbcast.GMS/><raft.RAFT members="A"/>';
      expect(namesOf(stack)).to.equal('UDP PING NAKACK UNICAST GMS FRAG SEQUENCER RAFT REPLICA');
      expect(notesOf(stack)).to.include('UNICAST is added: ').and.include('SEQUENCER is moved above GMS: ');
    });

    it("leave a user's layer in its place, even one with a name of JGroups", () => {
      expect(namesOf('<TCP/><TRACE/><TCPPING/><pbcast.GMS/><AUDIT/>')).to.equal(
        'TCP TRACE TCPPING NAKACK UNICAST GMS FRAG AUDIT',
      );
      expect(namesOf(`${TCP}<pbcast.GMS/><SEQUENCER/><AUDIT/><FRAG2/>`)).to.match(
        /GMS FRAG SEQUENCER AUDIT$/,
      );
      expect(namesOf('<TCP/><TCPPING/><AUDIT/><PING/><pbcast.GMS/>')).to.match(/^TCP TCPPING AUDIT PING/);
    });

    it('give JSON that loads back to the same stack', () => {
      const { layers } = load(
        `<UDP ip_mcast="false"/><TCPPING initial_hosts="a[1], b:2"/><FD/><AUTH/>${GROUP}`,
      );
      const again = loadStack(stackToJson(layers), { definitions, environment: {} });
      expect(again.layers).to.eql(layers);
      expect(again.notes).to.eql([]);
    });

    it('carry attributes only to options that exist', () => {
      for (const [name, { outcome, attributes, defaults = {} }] of Object.entries(PROTOCOLS)) {
        const carried = Object.values(attributes).flatMap((rule) =>
          rule.kind === 'carried' ? rule.option : [],
        );
        for (const taker of outcome.layers ?? (outcome.layer ? [outcome.layer] : [])) {
          const { options = {} } = builtIns.layers.find((definition) => definition.name === taker);
          expect(Object.keys(options), name).to.include.members([...carried, ...Object.keys(defaults)]);
        }
      }
    });
  });

  describe('its settings', () => {
    const cases = {
      'credits are windows': [
        `${TCP}${GROUP}<MFC max_credits="4m"/><UFC max_credits="1.5M"/>`,
        { NAKACK: { window_size: 4e6 }, UNICAST: { window_size: 1.5e6 } },
      ],
      'FD waits for all its tries': [
        `${TCP}<FD timeout="2s" max_tries="4"/>${GROUP}`,
        { FD_ALL: { timeout: 8000 } },
      ],
      "FD_ALL's timeout wins over FD's": [
        `${TCP}<FD timeout="1"/><FD_ALL timeout="7s"/>${GROUP}`,
        { FD_ALL: { timeout: 7000 } },
      ],
      'a long interval stretches the timeout': [
        `${TCP}<FD_ALL3 interval="8s"/>${GROUP}`,
        { FD_ALL: { interval: 8000, timeout: 24_000 } },
      ],
      'a short timeout shortens the interval': [
        `${TCP}<FD timeout="900" max_tries="1"/>${GROUP}`,
        { FD_ALL: { interval: 300, timeout: 900 } },
      ],
      'xmit_interval never slows acknowledgements': [
        `${TCP}<NAKACK3 xmit_interval="1s"/><UNICAST xmit_interval="20"/><pbcast.GMS/>`,
        { NAKACK: { xmit_interval: 50 }, UNICAST: { xmit_interval: 20 } },
      ],
      'the first search for a merge is not delayed': [
        `${TCP}<MERGE3 min_interval="10s" max_interval="30s"/>${GROUP}`,
        { MERGE: { min_interval: 250, max_interval: 30_000 } },
      ],
      "port ranges are JGroups'": [
        `<TCP bind_port="7900"/><TCPPING/>${GROUP}`,
        { TCP: { port_range: 10 }, TCPPING: { port_range: 1 } },
      ],
      'UDP has a group and any port': [
        `<UDP/><PING/>${GROUP}`,
        { UDP: { mcast_addr: '239.8.8.8', bind_port: 0 } },
      ],
      'the group is IPv6 with the bind': [
        `<TCP bind_addr="::1"/><MPING/>${GROUP}`,
        { PING: { mcast_addr: 'ff0e::5:6:7' } },
      ],
      "DNS_PING asks at the transport's ports": [
        `<TCP bind_port="7900" port_range="2"/><dns.DNS_PING dns_query="q"/>${GROUP}`,
        { DNS_PING: { port: 7900, port_range: 2 } },
      ],
      'an interface is an address': [
        `<TCP bind_interface="eth1"/><TCPPING/>${GROUP}`,
        { TCP: { bind_addr: 'match-interface:eth1' } },
      ],
      '0 for no limit is our default': [
        `<TCP sock_conn_timeout="0"/><TCPPING/>${GROUP}`,
        { TCP: { sock_conn_timeout: 2000 } },
      ],
      'our own options work too': [
        `${TCP}<pbcast.GMS flush_timeout="9s"/>`,
        { GMS: { flush_timeout: 9000 } },
      ],
      "the election's times are RAFT's": [
        `${TCP}${GROUP}<raft.ELECTION heartbeat_interval="400" election_max_interval="900"/><raft.RAFT log_class="x.InMemoryLog"/>`,
        { RAFT: { heartbeat_interval: 300, election_timeout: 900, storage: 'memory' } },
      ],
    };
    for (const [title, [stack, expected]] of Object.entries(cases)) {
      it(title, () => {
        for (const [name, options] of Object.entries(expected))
          expect(optionsOf(stack)[name]).to.include(options);
      });
    }

    it('ip_mcast="false" leaves the group out', () => {
      expect(
        optionsOf(`<UDP ip_mcast="FALSE" mcast_addr="239.1.1.1"/><TCPPING/>${GROUP}`).UDP,
      ).not.to.have.property('mcast_addr');
    });

    it("JGroups' properties and allow_insecure need no placeholder", () => {
      const properties = {
        'jgroups.bind_addr': '10.0.0.1',
        'jgroups.tcpping.initial_hosts': 'a[1]',
        allow_insecure: true,
      };
      const stack = `<TCP bind_addr="site_local"/><TCPPING/>${GROUP}`;
      const { TCP: transport, TCPPING } = optionsOf(stack, { properties });
      expect(transport).to.include({ bind_addr: '10.0.0.1', allow_insecure: true });
      expect(TCPPING.initial_hosts).to.eql(['a:1']);
      expect(load(stack, { properties }).unusedProperties).to.eql([]);
    });
  });

  describe('its raft_id and log_dir', () => {
    const stack = `${TCP}${GROUP}<raft.RAFT members="A,B" raft_id="\${raft_id:undefined}" log_dir="logs"/>`;

    it('name the member and give it a directory of its own', () => {
      expect(load(stack, { properties: { raft_id: 'B' } }).name).to.equal('B');
      expect(optionsOf(stack, { properties: { raft_id: 'B' } }).RAFT.data_dir).to.equal(join('logs', 'B'));
      expect(optionsOf(stack, { name: '../A' }).RAFT.data_dir).to.equal(join('logs', '%2E.%2FA'));
    });

    it('may not contradict the name', () =>
      expectRefusal(
        () => load(stack, { name: 'A', properties: { raft_id: 'B' } }),
        'BAD_OPTION',
        'raft_id is "B"',
        'named "A"',
      ));
  });

  describe('its security', () => {
    const secured = [
      `${TCP}<AUTH auth_class="my.Token" my_password="hunter2"/>${GROUP}`,
      `<TCP require_secret="false"/><TCPPING/><SYM_ENCRYPT store_password="hunter2"/>${GROUP}`,
      `<UDP/><PING/><SSL_KEY_EXCHANGE keystore_password="hunter2"/><ASYM_ENCRYPT/>${GROUP}`,
      `<TCP tls.enabled="true" tls.keystore_password="hunter2"/><TCPPING/>${GROUP}`,
    ];

    it('becomes require_secret, with a warning that shows no password', () => {
      for (const stack of secured) {
        const { output, warnings } = check(file(stack), { definitions });
        expect(output).to.include('require_secret = true').and.not.include('hunter2');
        expect(warnings.join()).to.include('will not start without a secret');
      }
    });

    it('is not demanded by TLS that is switched off', () => {
      expect(
        optionsOf(`<TCP tls.enabled="false" tls.keystore_path="k"/><TCPPING/>${GROUP}`).TCP.require_secret,
      ).to.equal(false);
    });

    it(
      'is not waived by allow_insecure',
      simulated(async (sim) => {
        const channel = await sim.open(file(secured[0]), { name: 'A', properties: { allow_insecure: true } });
        expect((await rejection(channel.connect())).code).to.equal('INSECURE_BIND');
      }),
    );
  });

  describe('its KUBE_PING', () => {
    const kubePing = (element, options) => optionsOf(`<TCP/><${element}/>${GROUP}`, options).KUBE_PING;

    for (const prefix of ['', 'kubernetes.', 'openshift.', 'org.jgroups.protocols.kubernetes.']) {
      it(`loads as ${prefix}KUBE_PING`, () => {
        const attributes = `namespace="shop" labels="app=shop" masterHost="api" masterPort="6443" saTokenFile="t"
          caCertFile="c" masterProtocol="https" readTimeout="9" split_clusters_during_rolling_update="false"`;
        expect(kubePing(`${prefix}KUBE_PING ${attributes}`)).to.eql({
          ...{ protocol: 'KUBE_PING', namespace: 'shop', labels: 'app=shop', port_range: 1 },
          ...{ api_host: 'api', api_port: 6443, token_file: 't', ca_file: 'c' },
        });
      });
    }

    it('takes its namespace and labels from variables or properties, over those of the file', () => {
      const element = 'kubernetes.KUBE_PING namespace="default" labels="a=b"';
      const environment = { KUBERNETES_NAMESPACE: 'shop', OPENSHIFT_KUBE_PING_LABELS: 'app=shop' };
      expect(kubePing(element, { environment })).to.include({ namespace: 'shop', labels: 'app=shop' });
      const properties = { KUBERNETES_NAMESPACE: 'cart', KUBERNETES_LABELS: '' };
      expect(kubePing(element, { environment, properties })).to.include({ namespace: 'cart', labels: 'a=b' });
    });

    it('gives UDP a port that others can know', () => {
      expect(optionsOf(`<UDP/><KUBE_PING/>${GROUP}`).UDP.bind_port).not.to.equal(0);
    });
  });

  const mistakes = {
    'a misspelt attribute': [
      `<TCP thread_pool.max_thread="1"/><TCPPING/>${GROUP}`,
      'UNKNOWN_OPTION',
      'Did you mean thread_pool.max_threads?',
    ],
    'a misspelt attribute of what is left out': [
      `${TCP}${GROUP}<STOMP prot="1"/>`,
      'UNKNOWN_OPTION',
      'Did you mean port?',
    ],
    'a misspelt protocol': [`${TCP}${GROUP}<pbcast.STABEL/>`, 'UNKNOWN_LAYER', 'Did you mean pbcast.STABLE?'],
    'a class of another package': [`${TCP}${GROUP}<com.acme.STATS/>`, 'UNKNOWN_LAYER', '"com.acme.STATS"'],
    'a bad value, by the name in the file': [
      `${TCP}${GROUP}<MFC max_credits="lots"/>`,
      'BAD_OPTION',
      'MFC max_credits="lots"',
    ],
    'a missing property': [`<TCP/><dns.DNS_PING dns_query="\${query}"/>${GROUP}`, 'BAD_OPTION', '-Dquery='],
    'a protocol given twice': [`${TCP}${GROUP}<FRAG2/>`, 'BAD_STACK', 'FRAG2 is already'],
    'two transports': [`<UDP/>${TCP}${GROUP}`, 'BAD_STACK', 'A transport is already'],
    'no discovery': [`<TCP/>${GROUP}`, 'MISSING_SERVICE', 'discovery'],
    'a transport alone': ['<UDP tos="8"/>', 'MISSING_SERVICE', '<include>'],
    'a file of hosts': [`<TCP/><TCPPING initial_hosts_file="h"/>${GROUP}`, 'BAD_OPTION', 'FILE_PING'],
    ...Object.fromEntries(
      ['masterProtocol="http"', 'clientCertFile="c"', 'split_clusters_during_rolling_update="true"'].map(
        (set) => [
          `KUBE_PING with ${set}`,
          [
            `<TCP/><kubernetes.KUBE_PING ${set}/>${GROUP}`,
            'BAD_OPTION',
            `${set.split('=')[0]} is not supported`,
          ],
        ],
      ),
    ),
    'FORK, with its elements': [
      `${TCP}${GROUP}<FORK><fork-stacks/></FORK>`,
      'UNKNOWN_LAYER',
      'FORK is not supported',
      'channel.topic',
    ],
  };
  for (const [mistake, [stack, code, ...words]] of Object.entries(mistakes)) {
    it(`is refused for ${mistake}`, () => expectRefusal(() => load(stack), code, 'stack.xml', ...words));
  }

  it('is not what a stack in our own names is taken for', () => {
    const ours = '<NAKACK xmit_interval="1s"/><UNICAST/><GMS/>';
    const { TCP: transport, NAKACK } = optionsOf(`${TCP}${ours}`, { properties: { allow_insecure: true } });
    expect(transport).to.include({ allow_insecure: true }).and.not.have.property('port_range');
    expect(NAKACK.xmit_interval).to.equal(1000);
    expectRefusal(() => load(`${TCP}<NAKACK/><GMS/>`), 'MISSING_SERVICE', 'Add UNICAST');
    expectRefusal(() => load(`<TCP tcp_nodelay="true"/><TCPPING/>${ours}`), 'UNKNOWN_OPTION', 'tcp_nodelay');
  });

  it('gets a warning from check if it binds beyond loopback without allow_insecure', () => {
    const warningsOf = (address, properties = {}) =>
      check(file(`<TCP bind_addr="${address}"/><TCPPING/>${GROUP}`), { definitions, properties }).warnings;
    expect(warningsOf('site_local,loopback').join()).to.include('allow_insecure');
    expect(warningsOf('site_local', { allow_insecure: true })).to.eql([]);
    expect(warningsOf('LOOPBACK')).to.eql([]);
  });

  it(
    'forms a group on SHARED_LOOPBACK, and logs none of its notes',
    simulated(async (sim) => {
      const stack = file(`<SHARED_LOOPBACK bind_addr="site_local"/><PING/><MERGE3/><pbcast.STABLE/>${GROUP}`);
      const channels = await Promise.all(['A', 'B', 'C'].map((name) => sim.open(stack, { name })));
      await Promise.all(channels.map((channel) => channel.connect()));
      await oneView(sim, channels);
      expect(sim.logs.filter(({ level }) => level === 'warn')).to.eql([]);
    }),
  );
});
