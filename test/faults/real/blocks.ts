import { stackWith } from '../../support/stacks.js';
import { endpoint } from './endpoint.js';

const SCRIPT = new URL('blocks-member.js', import.meta.url);
const PORT = 7800;
const SEGMENT_BYTES = 4000;

/** The target of a ready stack, with a map, counters and a lock at every member. With a `ledger`, each runs jobs too. */
export const blocks =
  (stackName, { ledger } = {}) =>
  ({ lan, cluster, size, secret }) => {
    // So that a member that was away often needs a snapshot, and a new session.
    const stack = stackWith(stackName, {
      [stackName.toUpperCase()]: { max_log_size: '2K', segment_size: SEGMENT_BYTES },
      REPLICA: { session_timeout: '5s' },
    });
    const names = [...'ABCDE'].slice(0, size);
    const hosts = names.map(() => lan.host());
    const shared = {
      secret,
      members: names,
      hosts: hosts.map(({ ipv4 }) => `${ipv4}:${PORT}`),
      bind_port: PORT,
    };

    function launch({ name, host, dataDir }, options) {
      const properties = { ...shared, bind_addr: host.ipv4, data_dir: dataDir };
      const env = { ...process.env, MEMBER: JSON.stringify({ stack, name, properties, ledger }) };
      return host.fork([process.execPath, '--expose-gc'], SCRIPT, { ...options, env });
    }

    names.forEach((name, place) => cluster.addMember({ name, host: hosts[place], launch }));
    const endpoints = cluster.members.map((member) => endpoint(member.name, member));
    return { kinds: ['register', 'counter'], extraOp: 'lock', endpoints, segmentBytes: SEGMENT_BYTES };
  };
