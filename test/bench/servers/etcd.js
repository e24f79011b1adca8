import { execFileSync } from 'node:child_process';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { freePorts } from '../../../dist/lib/cli/demo/remote.js';
import { NAMES, withProcesses } from '../processes.js';
import { installedAs } from './installed.js';
import { Server } from './server.js';

const PUT = { key: btoa('write'), value: btoa('x'.repeat(100)) };

/** Through the JSON gateway, whose cost is small beside the times that are measured with it. */
function clientOf(url) {
  const agent = new Agent({ keepAlive: true });
  async function post(path, body) {
    const response = await new Promise((resolve, reject) =>
      request(`${url}/v3/${path}`, { method: 'POST', agent }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body)),
    );
    const reply = await text(response);
    if (response.statusCode !== 200) throw new Error(`etcd answered ${response.statusCode}: ${reply}`);
    return JSON.parse(reply);
  }
  return {
    async role() {
      const { header, leader } = await post('maintenance/status', {});
      return header.member_id === leader ? 'leader' : 'follower';
    },
    write: () => post('kv/put', PUT),
  };
}

async function withMembers(settings, use) {
  const urls = (await freePorts(2 * NAMES.length)).map((port) => `http://127.0.0.1:${port}`);
  const [clientUrls, peerUrls] = [urls.slice(0, NAMES.length), urls.slice(NAMES.length)];
  function spawn(name, place) {
    const command = [
      'etcd',
      `--name=${name}`,
      `--data-dir=${join(settings.directory, name)}`,
      `--listen-client-urls=${clientUrls[place]}`,
      `--advertise-client-urls=${clientUrls[place]}`,
      `--listen-peer-urls=${peerUrls[place]}`,
      `--initial-advertise-peer-urls=${peerUrls[place]}`,
      `--initial-cluster=${NAMES.map((member, index) => `${member}=${peerUrls[index]}`).join(',')}`,
    ];
    const server = new Server(command, clientOf(clientUrls[place]));
    // It has no profile to write, and a leader that is asked to stop spends seconds seeking a successor.
    server.stop = server.kill;
    return server;
  }
  return withProcesses(settings, spawn, (members) => use(members, clientUrls));
}

const etcdVersion = () =>
  /\d+\.\d+\.\d+/.exec(execFileSync('etcd', ['--version'], { encoding: 'utf8', stdio: 'pipe' }))[0];

export const etcd = { system: 'etcd', peer: true, ...installedAs('etcd-server', etcdVersion), withMembers };
