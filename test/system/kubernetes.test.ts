import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { makeCertificates } from '../support/certificates.js';
import { ApiServer } from '../support/kubernetes.js';
import { Lan } from '../support/lan.js';
import { eventually, ROOT } from '../support/processes.js';

const SCRIPT = new URL('secured-member.js', import.meta.url);
const SECRET = 'the secret of the shop';
const NAMES = ['shop-0', 'shop-1', 'shop-2'];

const GUIDE = readFileSync(join(ROOT, 'docs/guides/deployment.md'), 'utf8');
const MANIFESTS = Array.from(GUIDE.matchAll(/^( *)```yaml\n(.*?)^\1```/gms), ([, indent, text]) =>
  text.replaceAll(new RegExp(`^${indent}`, 'gm'), ''),
);
const manifestWith = (kind) => MANIFESTS.find((text) => text.includes(`\nkind: ${kind}\n`));

/** Mounts the folder in $0 as the service account's, for this process alone. */
const MOUNT = `mount -t tmpfs none /run && account=/var/run/secrets/kubernetes.io/serviceaccount &&
  mkdir -p $account && mount --bind "$0" $account && exec "$@"`;

/** The checkout may be in a folder that only root can read. This grants no writing. */
const MAY_READ = ['--inh-caps=+dac_read_search', '--ambient-caps=+dac_read_search'];

describe('KUBE_PING and the manifests, on a real API server', () => {
  const lan = new Lan();
  const running = [];
  let folder, api, hosts;

  before(async function () {
    this.timeout(150_000);
    folder = mkdtempSync(join(tmpdir(), 'quorate-test-'));
    api = new ApiServer(lan.host(), folder);
    hosts = NAMES.map(() => lan.host());
    await api.start();
  });
  afterEach(() => Promise.all(running.splice(0).map((member) => member.kill())));
  after(async () => {
    await api?.stop();
    await lan.close();
    rmSync(folder, { recursive: true, force: true });
  });

  /** Applies the guide's manifests for one kind of workload, and then stands in for its controller and the kubelet. */
  async function deploy(kind) {
    const { name: namespace, kubectl } = await api.namespace();
    const text = [manifestWith('Role'), manifestWith(kind)].join('---\n');
    const { items } = JSON.parse(await kubectl('apply --validate=strict -o json -f -', text));
    const { template, volumeClaimTemplates = [] } = items.find((item) => item.kind === kind).spec;
    const { securityContext, containers, serviceAccountName } = template.spec;
    const account = join(folder, namespace);
    mkdirSync(account);
    const mount = (file, content) => {
      writeFileSync(join(account, 'next'), content);
      renameSync(join(account, 'next'), join(account, file));
    };
    const token = await kubectl(`create token ${serviceAccountName}`);
    mount('token', token);
    mount('ca.crt', api.ca.cert);
    mount('namespace', namespace);

    const listOf = (pods) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items: pods });
    const volumes = volumeClaimTemplates.map(({ metadata: { name } }) => ({
      name,
      persistentVolumeClaim: { claimName: name },
    }));
    const podOf = (name, nodeName) => ({
      ...{ apiVersion: 'v1', kind: 'Pod' },
      metadata: { ...template.metadata, name },
      spec: { ...template.spec, volumes, nodeName },
    });
    const create = (names, node) =>
      kubectl('create --validate=false -f -', listOf(names.map((name) => podOf(name, node))));
    const report = (name, { ipv4, ipv6 }, phase = 'Running') => {
      const status = { phase, podIP: ipv4, podIPs: [{ ip: ipv4 }, { ip: ipv6 }] };
      return kubectl(`patch pod ${name} --subresource=status --type=merge -p ${JSON.stringify({ status })}`);
    };
    const volumeOf = (name) => join(folder, `${namespace}-${name}`);

    async function launch(place, { family = 'ipv4', properties = {} } = {}) {
      const [name, host] = [NAMES[place], hosts[place]];
      const fields = { 'metadata.name': name, 'status.podIP': host[family] };
      const env = {
        PATH: process.env.PATH,
        KUBERNETES_SERVICE_HOST: api.host[family],
        KUBERNETES_SERVICE_PORT: String(api.port),
      };
      for (const { name: key, value, valueFrom } of containers[0].env)
        env[key] = value ?? (valueFrom.secretKeyRef ? SECRET : fields[valueFrom.fieldRef.fieldPath]);
      env.data_dir &&= env.data_dir.replace(containers[0].volumeMounts[0].mountPath, volumeOf(name));
      const { runAsUser, fsGroup } = securityContext;
      const user = ['setpriv', `--reuid=${runAsUser}`, '--regid=65534', `--groups=${fsGroup}`, ...MAY_READ];
      const member = host.fork(['sh', '-c', MOUNT, account, ...user, process.execPath], SCRIPT, { env });
      running.push(member);
      await member.call('start', env.STACK, env.POD_NAME, properties);
      return member;
    }

    /** What the kubelet does to a volume for fsGroup. Unless its policy says otherwise, it does so at every mount. */
    function mountVolume(name) {
      mkdirSync(volumeOf(name), { recursive: true });
      execFileSync('chgrp', ['-R', String(securityContext.fsGroup), volumeOf(name)]);
      for (const inner of ['', ...readdirSync(volumeOf(name), { recursive: true })]) {
        const path = join(volumeOf(name), inner);
        const stats = statSync(path);
        chmodSync(path, stats.mode | (stats.isDirectory() ? 0o2770 : 0o660));
      }
    }

    const reportAll = () => Promise.all(NAMES.map((name, place) => report(name, hosts[place])));
    const launchAll = (options) => Promise.all(NAMES.map((_, place) => launch(place, options)));
    return {
      namespace,
      kubectl,
      items,
      token,
      mount,
      create,
      report,
      reportAll,
      launch,
      launchAll,
      volumeOf,
      mountVolume,
    };
  }

  const says = (member, words) =>
    eventually(async () => {
      const why = await member.call('whyNotReady');
      expect(why ?? '').to.include(words);
      return why;
    });

  async function expectOneGroup(members, count = 0) {
    for (const member of members)
      await eventually(async () => expect((await member.call('seen')).views.at(-1)).to.equal(NAMES.join()));
    await Promise.all(members.map((member) => member.call('ready')));
    for (const [place, member] of members.entries())
      expect(await member.call('add', 1)).to.equal(count + place + 1);
  }

  it('has a test for every manifest of the guide, and the server refuses a misspelt field', async () => {
    expect(MANIFESTS).to.have.members(['Role', 'Deployment', 'StatefulSet'].map(manifestWith));
    const misspelt = manifestWith('Deployment').replace('fsGroup', 'fsGrup');
    const outcome = await api
      .kubectl('apply --dry-run=server --validate=strict -f -', misspelt)
      .catch(String);
    expect(outcome).to.match(/unknown field .*fsGrup/);
  });

  it('forms one elastic group of pods that start before they have addresses, past a page of others', async () => {
    const shop = await deploy('Deployment');
    await shop.create(Array.from({ length: 101 }, (_, number) => `pending-${number}`));
    await shop.create([...NAMES, 'evicted'], 'node');
    // Nothing is at this address. If it were asked, its silence would hold up the founding.
    await shop.report('evicted', { ipv4: '10.77.0.99', ipv6: 'fd77::99' }, 'Failed');
    const members = await shop.launchAll({ properties: { min_members: 1 } });
    for (const member of members) await says(member, 'neither an answer nor a refusal');
    await shop.reportAll();
    await expectOneGroup(members);

    api.process.kill('SIGSTOP');
    try {
      await members[2].call('close');
      await eventually(async () =>
        expect((await members[0].call('seen')).views.at(-1)).to.equal('shop-0,shop-1'),
      );
      expect(await members[0].call('add', 1)).to.equal(4);
      const newcomer = await shop.launch(2);
      // It has no list, but the others still know its address.
      await expectOneGroup([members[0], members[1], newcomer], 4);
      await eventually(async () =>
        expect((await newcomer.call('seen')).warnings.join()).to.include('does not answer in time'),
      );
    } finally {
      api.process.kill('SIGCONT');
    }
  });

  it('runs raft over IPv6 as a user that is not root, and keeps its files private at each mount', async () => {
    const shop = await deploy('StatefulSet');
    await shop.create(NAMES, 'node');
    await shop.reportAll();
    for (const count of [0, 3]) {
      NAMES.forEach(shop.mountVolume);
      const members = await shop.launchAll({ family: 'ipv6' });
      await expectOneGroup(members, count);
      for (const member of members)
        expect((await member.call('seen')).warnings.join()).not.to.include('data directory');
      await Promise.all(members.map((member) => member.kill()));
      const volume = shop.volumeOf(NAMES[0]);
      const paths = readdirSync(volume, { recursive: true });
      expect(paths.length).to.be.above(3);
      expect(paths.filter((path) => statSync(join(volume, path)).mode & 0o077)).to.eql([]);
    }
  });

  it('names a wrong authority, a refused token and a missing permission, and goes on when each is mended', async () => {
    const shop = await deploy('Deployment');
    await shop.create([NAMES[0]], 'node');
    await shop.report(NAMES[0], hosts[0]);
    const { rules } = shop.items.find(({ kind }) => kind === 'Role');
    expect(rules).to.eql([{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }]);
    await shop.kubectl('delete role shop');
    const foreign = await shop.kubectl('create token shop --audience=another');
    shop.mount('token', foreign);
    shop.mount('ca.crt', makeCertificates(folder).ca.cert);

    const member = await shop.launch(0, { properties: { min_members: 1 } });
    await says(member, 'No authority in /var/run/secrets/kubernetes.io/serviceaccount/ca.crt');
    shop.mount('ca.crt', api.ca.cert);
    const refused = await says(member, 'status 401');
    shop.mount('token', shop.token);
    const forbidden = await says(member, `${shop.namespace}:shop lacks the permission to "list" "pods"`);
    for (const [, command] of forbidden.matchAll(/"kubectl (.*?)"/g)) await api.kubectl(command);
    await member.call('ready');
    const shown = JSON.stringify([refused, forbidden, await member.call('seen')]);
    expect(shown).not.to.include(foreign).and.not.to.include(shop.token);
  });

  it('takes any selector as text, and names one that matches nothing or is malformed', async () => {
    const shop = await deploy('Deployment');
    await shop.create([NAMES[0]], 'node');
    await shop.report(NAMES[0], hosts[0]);
    const withSelector = (place, selector, more) =>
      shop.launch(place, { properties: { discovery: `kubernetes:${selector}`, min_members: 1, ...more } });
    const [matched, unmatched] = await Promise.all([
      withSelector(0, 'app in (shop, cart),!canary'),
      withSelector(1, 'app=shpo'),
    ]);
    await says(unmatched, 'no running pod with the labels "app=shpo", not even this one');
    await matched.call('ready');
    // These stop the member within connect(), unless the answer comes after its first view.
    const patient = { 'GMS.join_timeout': '1m' };
    expect(await withSelector(2, 'app=shop&limit=1', patient).catch(String)).to.include(
      'Correct the label selector',
    );
    const onLoopback = withSelector(2, 'app=shop', { ...patient, bind_addr: '' });
    expect(await onLoopback.catch(String)).to.include('Set bind_addr');
  });
});
