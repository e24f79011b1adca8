import { execFileSync } from 'node:child_process';
import { Remote } from '../../lib/cli/demo/remote.js';

const ip = (command, input = undefined) =>
  execFileSync('ip', command.split(' '), { input, encoding: 'utf8' });

/**
 * Hosts that are network namespaces on one bridge, joined by 1500-byte links. No packet can leave them.
 * It needs root, iproute2 and nftables. A process has one open at a time, since the names hold its id.
 */
export class Lan {
  #namespaces = [];
  #processes = [];

  #namespace() {
    const name = `quorate-${process.pid}-${this.#namespaces.length}`;
    ip(`netns add ${name}`);
    this.#namespaces.push(name);
    ip(`-n ${name} link set lo up`);
    return name;
  }

  #hub() {
    if (this.#namespaces.length === 0) {
      const hub = this.#namespace();
      ip(`-n ${hub} link add bridge0 type bridge mcast_snooping 0`);
      ip(`-n ${hub} link set bridge0 up`);
    }
    return this.#namespaces[0];
  }

  inHub() {
    return ['netns', 'exec', this.#hub()];
  }

  host() {
    const hub = this.#hub();
    const number = this.#namespaces.length;
    const name = this.#namespace();
    const [ipv4, ipv6] = [`10.77.0.${number}`, `fd77::${number}`];
    ip(`-n ${hub} link add port${number} type veth peer name eth0 netns ${name}`);
    ip(`-n ${hub} link set port${number} master bridge0 up`);
    ip(`-n ${name} address add ${ipv4}/24 dev eth0`);
    ip(`-n ${name} address add ${ipv6}/64 dev eth0 nodad`);
    ip(`-n ${name} link set eth0 mtu 1500 up`);
    const nft = (rules) => ip(`netns exec ${name} nft -f -`, rules);
    const inside = ['netns', 'exec', name];

    /** `command` is what comes before `file` on the command line. */
    const fork = (command, file, options = {}) => {
      this.#processes.push(
        new Remote(file, { ...options, execPath: 'ip', execArgv: [...inside, ...command] }),
      );
      return this.#processes.at(-1);
    };

    return {
      ipv4,
      ipv6,
      nft,
      fork,
      /** The arguments of `ip` that run a program on this host. */
      inside,
      /** Before reassembly, so each IP fragment takes its own chance. */
      lose: (percent) =>
        nft(
          `table inet loss { chain in { type filter hook prerouting priority -450; numgen random mod 100 < ${percent} counter drop; }; }`,
        ),
      lost: () => Number(/packets (\d+)/.exec(ip(`netns exec ${name} nft list table inet loss`))[1]),
      /** Drops what these hosts send to this one, and nothing that goes the other way. */
      ignore: (hosts) =>
        nft(
          `table inet cut { chain in { type filter hook input priority 0; ip saddr { ${hosts.map((host) => host.ipv4)} } drop; }; }`,
        ),
      heal: () => nft('flush ruleset'),
      /** `resolver` is a file that this process alone sees as /etc/resolv.conf. */
      member(script = new URL('../system/member.js', import.meta.url), resolver = undefined) {
        const bind = resolver
          ? ['sh', '-c', 'mount --bind "$0" /etc/resolv.conf && exec "$@"', resolver]
          : [];
        return fork([...bind, process.execPath], script);
      },
    };
  }

  async close() {
    await Promise.all(this.#processes.splice(0).map((remote) => remote.kill()));
    for (const name of this.#namespaces.splice(0)) ip(`netns delete ${name}`);
  }
}
