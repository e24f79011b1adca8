import { inspect } from 'node:util';
import { expect } from 'chai';
import { builtIns } from '../../lib/built-in.js';
import { check } from '../../lib/cli/check.js';
import { stackToJson } from '../../lib/config/index.js';
import { READY_STACKS } from '../../lib/config/ready-stacks.js';
import { parseDatabaseUrl } from '../../lib/core/database-url.js';
import { expectRefusal, load, scratchFiles } from './fixtures.js';

const URL = 'postgres://ann:hunter2@db/shop';
const definitions = builtIns.layers;
const open = (stack, properties, environment = {}) => load(stack, { definitions, properties, environment });
const finders = ({ layers }) =>
  layers.flatMap(({ definition: { name, provides } }) => (provides?.includes('discovery') ? name : []));
const optionsOf = ({ layers }, name = 'SQL_PING') =>
  layers.find(({ definition }) => definition.name === name).options;

describe('the discovery property', () => {
  for (const stack of [...READY_STACKS.keys()].filter((name) => name !== 'local')) {
    it(`replaces the scan of ${stack}, and adds to its list of hosts`, () => {
      const alone = open(stack, { discovery: URL, data_dir: 'd' });
      expect(finders(alone)).to.eql(['SQL_PING']);
      expect(alone.unusedProperties).not.to.include('discovery');
      const [listing] = finders(open(stack, { data_dir: 'd' }));
      const both = open(stack, { discovery: URL, data_dir: 'd', hosts: 'a:1' });
      expect(finders(both)).to.eql([listing, 'SQL_PING']);
    });
  }

  it('has no effect on local, and says so without its value', () => {
    const stack = open('local', { discovery: URL });
    expect(finders(stack)).to.eql(['LOOPBACK']);
    expect(stack.propertyWarnings).to.eql([
      'The stack reaches no other member, so the property "discovery" has no effect.',
    ]);
  });

  it('keeps the discovery and the options that a stack adds to a ready one', () => {
    const protocols = [
      { protocol: 'FILE_PING', location: 'shared' },
      { protocol: 'SQL_PING', table: 'peers', connection_url: 'mysql://old/old' },
    ];
    const stack = open({ extends: 'elastic', protocols }, { discovery: URL, 'SQL_PING.max_age': '5s' });
    expect(finders(stack)).to.eql(['FILE_PING', 'SQL_PING']);
    expect(optionsOf(stack)).to.include({ table: 'peers', max_age: 5000 });
    expect(optionsOf(stack).connection_url).to.include({ kind: 'postgres', database: 'shop' });
  });

  it('is read from QUORATE_DISCOVERY, unless it is given, if only as empty', () => {
    const environment = { QUORATE_DISCOVERY: 'mariadb://db/other' };
    expect(optionsOf(open('tcp', {}, environment)).connection_url.database).to.equal('other');
    expect(optionsOf(open('tcp', { discovery: URL }, environment)).connection_url.database).to.equal('shop');
    expect(finders(open('tcp', { discovery: '' }, environment))).to.eql(['TCPPING']);
  });

  it('only fills the placeholder, in a stack that has one of its name', () => {
    const protocols = [{ protocol: 'TCPPING', initial_hosts: '${discovery}' }];
    expect(finders(open({ extends: 'tcp', protocols }, { discovery: 'a:1' }))).to.eql(['TCPPING']);
  });

  it('gives KUBE_PING its labels, if there are any, and takes the place of SQL_PING', () => {
    const stack = { extends: 'elastic', protocols: [{ protocol: 'SQL_PING' }] };
    const labelled = open(stack, {
      discovery: 'kubernetes:app=shop,tier in (a)',
      'KUBE_PING.namespace': 'n',
    });
    expect(finders(labelled)).to.eql(['KUBE_PING']);
    expect(optionsOf(labelled, 'KUBE_PING')).to.include({ labels: 'app=shop,tier in (a)', namespace: 'n' });
    expect(optionsOf(open('tcp', { discovery: 'kubernetes:' }), 'KUBE_PING')).not.to.have.property('labels');
  });

  it('lists the forms that it takes', () => {
    const forms = ['property discovery', 'postgres://', 'mysql://', 'kubernetes:'];
    expectRefusal(() => open('tcp', { discovery: 'redis://db' }), 'BAD_OPTION', ...forms);
  });
});

describe("a database's URL", () => {
  const read = (text) => {
    const url = parseDatabaseUrl(text);
    return typeof url === 'string' ? url : { ...url, password: url.password?.reveal() };
  };
  const at = (host, port) => ({ host, port });

  for (const [text, expected] of [
    [
      URL,
      { kind: 'postgres', servers: [at('db', 5432)], user: 'ann', password: 'hunter2', sslMode: undefined },
    ],
    ['mariadb://db/shop', { kind: 'mysql', servers: [at('db', 3306)], user: undefined, database: 'shop' }],
    ['postgresql://a%40b:p%2Fq%C3%A9@[::1]:1/d', { user: 'a@b', password: 'p/qé', servers: [at('::1', 1)] }],
    ['postgres://ann:a@b:c#100%@db/d', { password: 'a@b:c#100%', servers: [at('db', 5432)] }],
    ['jdbc:mysql://db/d?user=a@b&password=p=q+@&useUnicode=true', { user: 'a@b', password: 'p=q+@' }],
    ['jdbc:postgresql://a:1,b/d?currentSchema=s', { servers: [at('a', 1), at('b', 5432)], schema: 's' }],
    ['postgres://ann@/d?host=/run/pg&port=2', { servers: [at('/run/pg', 2)] }],
    ['jdbc:postgresql://db/d', { sslMode: 'prefer' }],
    ['jdbc:mysql://db/d?useSSL=false', { sslMode: 'disable' }],
    ['jdbc:mysql://db/d?useSSL=true', { sslMode: 'require' }],
    ['mysql://db/d?ssl-mode=VERIFY_IDENTITY', { sslMode: 'verify-full' }],
    ['jdbc:postgresql://db/d?sslmode=require&sslrootcert=ca.pem', { sslMode: 'verify-ca' }],
    ['jdbc:postgresql://db/d?sslmode=require', { sslMode: 'require' }],
    ['postgres://db/d?sslmode=require', { sslMode: 'verify-full' }],
    ['postgres://db/d?sslmode=require&uselibpqcompat=true', { sslMode: 'require' }],
    ['postgres://db/d?sslmode=no-verify', { sslMode: 'require' }],
    [
      'postgres://db/d?sslrootcert=system',
      { sslMode: 'verify-full', sslFiles: { ca: undefined, cert: undefined, key: undefined } },
    ],
    ['postgres://ann@%2Frun%2Fpg:2/d', { servers: [at('/run/pg', 2)] }],
  ])
    it(`may be ${text}`, () => expect(read(text)).to.deep.include(expected));

  it('is refused if it asks for TLS in a way that would be ignored', () => {
    expect(read('mysql://db/d?sslaccept=strict')).to.include('TLS parameter');
    expect(read('mysql://db/d?ssl={"rejectUnauthorized":true}')).to.include('unknown TLS mode');
  });
});

describe("a database's password", () => {
  const save = scratchFiles();
  const everything = (value) => inspect(value, { depth: Infinity, showHidden: true });

  for (const properties of [
    { discovery: URL },
    { discovery: 'jdbc:mysql://db/shop?user=ann&password=hunter2' },
    { discovery: 'postgres://db/shop?pwd=hunter2' },
    { discovery: 'postgres://db/shop', connection_password: 'hunter2' },
    { discovery: 'postgres://db/shop', [`discovery:${URL}?a`]: 'b' },
  ]) {
    it(`shows nowhere, given ${JSON.stringify(properties)}`, () => {
      const { layers, propertyWarnings } = open('tcp', properties);
      const [listing, json] = [false, true].map((json) => check('tcp', { definitions, properties, json }));
      expect(listing.output).to.match(/connection_url = \w+:\/\/(ann:\(hidden\)@)?db:\d+\/shop\n/);
      const options = optionsOf({ layers });
      const shown = [options, JSON.stringify(options), stackToJson(layers), propertyWarnings, listing, json];
      expect(everything(shown)).not.to.include('hunter2');
    });
  }

  const expectSilentRefusal = (action) =>
    expect(action)
      .to.throw()
      .and.satisfy((error) =>
        expect(everything(error)).to.include('QuorateError').and.not.include('hunter2'),
      );

  for (const discovery of [
    'postgress://ann:hunter2@db/shop',
    'ann:hunter2@db/shop',
    'postgres:ann:hunter2@db/shop',
    'postgres://ann:hunter2/shop',
    'postgres://ann:hunter2@db:port/shop',
    'postgres://ann:hunter2@db',
    'postgres://ann:12/hunter2@db/shop',
    'postgres://ann:12/hunter2?a=b@db/shop',
    'postgres://ann%3Ahunter2@db/shop',
    'postgres://db/shop;password=hunter2',
    'postgres://db/shop&password=hunter2',
    'postgres://db/shop?user=ann;password=hunter2',
    'postgres://db/shop?sslmode=require?password=hunter2',
    'postgres://db/shop?sslrootcert=a;password=hunter2',
    'postgres://ann:hunter2@/shop?host=/run/pg&port=x',
    'host=db password=hunter2',
  ])
    it(`is not in the refusal of ${discovery}`, () => expectSilentRefusal(() => open('tcp', { discovery })));

  it('is not in the refusal of a URL in the wrong place', () => {
    expectSilentRefusal(() => open('tcp', { hosts: URL }));
    expectSilentRefusal(() => open(URL, {}));
    expectSilentRefusal(() => open('tcp', { discovery: { host: 'db', password: 'hunter2' } }));
    const unclosed = save('a.xml', '<config extends="tcp"><SQL_PING connection_url="${a:hunter2"/></config>');
    expectSilentRefusal(() => open(unclosed, {}));
  });
});

describe('a JGroups file with JDBC_PING', () => {
  const save = scratchFiles();
  const file = (ping) => save('jdbc.xml', `<config><TCP/>${ping}<MERGE3/><pbcast.GMS/></config>`);

  for (const protocol of ['JDBC_PING', 'JDBC_PING2', 'org.keycloak.jgroups.protocol.KEYCLOAK_JDBC_PING2']) {
    it(`loads ${protocol} onto SQL_PING, and notes what is left out`, () => {
      const ping = `<${protocol} connection_url="jdbc:postgresql://\${env.DB_HOST}/shop" connection_username="ann"
        connection_password="\${env.DB_PASSWORD}" connection_driver="org.postgresql.Driver"
        initialize_sql="CREATE TABLE t (a int)" remove_all_data_on_view_change="true"/>`;
      const stack = open(file(ping), {}, { DB_HOST: 'db', DB_PASSWORD: ' hunter2,' });
      const options = optionsOf(stack);
      expect(options.connection_url.servers).to.eql([{ host: 'db', port: 5432 }]);
      expect([options.connection_username, options.connection_password.reveal()]).to.eql([
        'ann',
        ' hunter2,',
      ]);
      expect(stack.notes.join('\n')).to.include(
        'initialize_sql is left out: SQL_PING has its own statements',
      );
    });
  }

  it('may have comments among its attributes, and a bare & in its URL', () => {
    const ping = (more) => `<!-- <a b="--><JDBC_PING2 <!-- it's
      insert_sp="a > b" --> connection_url="jdbc:mysql://db/shop?user=ann&password=p&amp;a=b"<!---->${more}/>`;
    const url = optionsOf(open(file(ping('')), {})).connection_url;
    expect([url.user, url.password.reveal()]).to.eql(['ann', 'p']);
    expectRefusal(() => open(file(ping('mistake="1"')), {}), 'UNKNOWN_OPTION', 'jdbc.xml:2', 'mistake');
  });

  it('needs a URL in place of a data source, which the property gives', () => {
    const stack = file('<JDBC_PING2 datasource_jndi_name="java:jboss/datasources/KeycloakDS"/>');
    expectRefusal(() => open(stack, {}), 'BAD_OPTION', 'datasource_jndi_name', 'property discovery');
    expect(optionsOf(open(stack, { discovery: URL })).connection_url.database).to.equal('shop');
  });

  it('names the databases that work', () => {
    const stack = file('<JDBC_PING connection_url="jdbc:oracle:thin:ann/hunter2@db"/>');
    expectRefusal(
      () => open(stack, {}),
      'BAD_OPTION',
      'connection_url=(hidden) names neither PostgreSQL nor',
    );
  });

  it("says how to use a stack from Infinispan's configuration, and that works", () => {
    const ping = `<JDBC_PING connection_url="jdbc:mysql://db/shop" stack.combine="REPLACE" stack.position="MPING"/>`;
    const whole = save('ispn.xml', `<infinispan><jgroups><stack>${ping}</stack></jgroups></infinispan>`);
    expectRefusal(() => open(whole, {}), 'BAD_STACK', '<config extends="tcp">');
    expect(finders(open(save('part.xml', `<config extends="tcp">${ping}</config>`), {}))).to.include(
      'SQL_PING',
    );
    const kube = '<kubernetes.KUBE_PING ispn:stack.combine="REPLACE" stack.position="MPING"/>';
    expect(finders(open(file(kube), {}))).to.eql(['KUBE_PING']);
  });
});
