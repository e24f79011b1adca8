import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { makeCertificates } from './certificates.js';
import { eventually } from './processes.js';

/** Where .ci/run installs them. */
const PROGRAMS = join(homedir(), '.cache/quorate/kubernetes/bin');
const PORT = 6443;

/** A real kube-apiserver with RBAC, and its etcd, on one host of a `Lan`. It has no nodes and no controllers. */
export class ApiServer {
  port = PORT;
  #children = [];
  #output = '';

  constructor(host, folder) {
    if (!existsSync(PROGRAMS)) throw new Error(`${PROGRAMS} is missing. Run the micromamba line of .ci/run.`);
    const { ca, issue } = makeCertificates(folder);
    const names = `subjectAltName=IP:${host.ipv4},IP:${host.ipv6}`;
    Object.assign(this, { host, folder, ca });
    this.serving = issue('api', '/CN=api', '-addext', names);
    this.admin = issue('admin', '/O=system:masters/CN=admin');
    // Nothing is inherited, so that no program finds the credentials of a cluster that the tests themselves run in.
    this.env = { PATH: `${PROGRAMS}:${process.env.PATH}`, HOME: folder };
  }

  #spawn(program, flags) {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn('ip', [...this.host.inside, program, ...args], { env: this.env });
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (text) => (this.#output = (this.#output + text).slice(-4000)));
    this.#children.push({ child, ended: once(child, 'close') });
    return child;
  }

  async start() {
    const { serving, folder } = this;
    this.#spawn('etcd', { 'data-dir': join(folder, 'etcd') });
    this.process = this.#spawn('kube-apiserver', {
      'etcd-servers': 'http://127.0.0.1:2379',
      'bind-address': '::',
      'advertise-address': this.host.ipv4,
      'secure-port': PORT,
      'tls-cert-file': serving.certFile,
      'tls-private-key-file': serving.keyFile,
      'client-ca-file': this.ca.certFile,
      'authorization-mode': 'RBAC',
      'service-account-issuer': 'https://api.test',
      'service-account-key-file': serving.certFile,
      'service-account-signing-key-file': serving.keyFile,
      'service-cluster-ip-range': '10.96.0.0/24',
    });
    await eventually(async () => {
      if (this.#children.some(({ child }) => child.exitCode !== null)) throw new Error(this.#output);
      const answer = await this.kubectl('get --raw /readyz').catch(() => undefined);
      expect(answer, this.#output).to.equal('ok');
    }, 120_000);
  }

  /** Runs kubectl as the administrator. A warning is an error. */
  async kubectl(command, input = '') {
    const flags = [
      `--server=https://${this.host.ipv4}:${PORT}`,
      `--certificate-authority=${this.ca.certFile}`,
      `--client-certificate=${this.admin.certFile}`,
      `--client-key=${this.admin.keyFile}`,
      '--warnings-as-errors',
    ];
    const args = [...this.host.inside, 'kubectl', ...flags, ...command.split(' ')];
    const running = promisify(execFile)('ip', args, { env: this.env, maxBuffer: 2 ** 26 });
    // It may exit before it reads.
    running.child.stdin.on('error', () => undefined).end(input);
    return (await running).stdout.trim();
  }

  /** A new namespace, and a kubectl that works in it. */
  async namespace() {
    const name = `shop-${randomBytes(4).toString('hex')}`;
    await this.kubectl(`create namespace ${name}`);
    return { name, kubectl: (command, input) => this.kubectl(`-n ${name} ${command}`, input) };
  }

  async stop() {
    for (const { child } of this.#children) child.kill('SIGKILL');
    await Promise.all(this.#children.map(({ ended }) => ended));
  }
}
