import { execFileSync } from 'node:child_process';
import { Remote } from '../../lib/cli/demo/remote.js';

const ip = (command, input = undefined) =>
  execFileSync('ip', command.split(' '), { input, encoding: 'utf8' });

/**
 * Call it inside `describe`. Each test gets hosts of its own: network namespaces on one bridge, joined by
 * 1500-byte links. No packet can leave them. It needs root, iproute2 and nftables.
 */
export function lan() {
  let namespaces = [];
  let members = [];

  function namespace() {
    const name = `quorate-${process.pid}-${namespaces.length}`;
    ip(`netns add ${name}`);
    namespaces.push(name);
    ip(`-n ${name} link set lo up`);
    return name;
  }

  beforeEach(() => {
    const hub = namespace();
    ip(`-n ${hub} link add bridge0 type bridge mcast_snooping 0`);
    ip(`-n ${hub} link set bridge0 up`);
  });

  afterEach(async () => {
    await Promise.all(members.map((member) => member.kill()));
    for (const name of namespaces) ip(`netns delete ${name}`);
    [namespaces, members] = [[], []];
  });

  function host() {
    const [hub] = namespaces;
    const number = namespaces.length;
    const name = namespace();
    const [ipv4, ipv6] = [`10.77.0.${number}`, `fd77::${number}`];
    ip(`-n ${hub} link add port${number} type veth peer name eth0 netns ${name}`);
    ip(`-n ${hub} link set port${number} master bridge0 up`);
    ip(`-n ${name} address add ${ipv4}/24 dev eth0`);
    ip(`-n ${name} address add ${ipv6}/64 dev eth0 nodad`);
    ip(`-n ${name} link set eth0 mtu 1500 up`);
    const nft = (rules) => ip(`netns exec ${name} nft -f -`, rules);
    const inside = ['netns', 'exec', name];

    return {
      ipv4,
      ipv6,
      nft,
      /** The arguments of `ip` that run a program on this host. */
      inside,
      /** Before reassembly, so each IP fragment takes its own chance. */
      lose: (percent) =>
        nft(
          `table inet loss { chain in { type filter hook prerouting priority -450; numgen random mod 100 < ${percent} counter drop; }; }`,
        ),
      lost: () => Number(/packets (\d+)/.exec(ip(`netns exec ${name} nft list table inet loss`))[1]),
      /** `resolver` is a file that this process alone sees as /etc/resolv.conf. */
      member(script = new URL('member.js', import.meta.url), resolver = undefined) {
        const bind = resolver
          ? ['sh', '-c', 'mount --bind "$0" /etc/resolv.conf && exec "$@"', resolver]
          : [];
        members.push(
          new Remote(script, { execPath: 'ip', execArgv: [...inside, ...bind, process.execPath] }),
        );
        return members.at(-1);
      },
    };
  }

  return { host, inHub: () => ['netns', 'exec', namespaces[0]] };
}
