import { isIP, isIPv4 } from 'node:net';
import type { Env, NetworkInterface } from '../../../lib/core/env.js';

/** The interfaces of Docker, Podman, Kubernetes' networks, hypervisors and VPNs, which seldom lead to the other members. */
const VIRTUAL =
  /^(lo\d*$|docker|br-|veth|podman|cni|flannel|cali|cilium|weave|kube-|vxlan|nodelocaldns|lx[cd]|virbr|vboxnet|virtualbox|vmnet|vmware|bridge1\d\d|u?tun|tap|wg|tailscale|zt|ppp)/i;

/** From the ranges that are set aside for documentation, so only a default route leads to them. Nothing is sent. */
const FAR_AWAY = ['203.0.113.1', '2001:db8::1'];

/** A name server that is silent must not hold up the start. */
const LOOKUP_MS = 2000;
const MOST_PEERS = 32;

export const isVirtual = ({ name }: NetworkInterface): boolean => VIRTUAL.test(name);

export interface InterfaceChoice {
  readonly chosen: NetworkInterface;
  /** What decided: the route to the peers, the default route, or neither. */
  readonly by: 'peers' | 'default' | 'guess';
}

type ChoiceEnv = Pick<Env, 'network' | 'clock'>;

/** The peers' addresses, and this machine's addresses on the routes to them and on the default routes. */
type Routes = [peerIps: string[], toPeers: string[], byDefault: string[]];

function findRoutes({ network, clock }: ChoiceEnv, hosts: readonly string[]): Promise<Routes> {
  const sourcesFor = (ips: readonly string[]): Promise<string[]> =>
    Promise.all(ips.flatMap((ip) => network.sourceFor?.(ip).then((source) => source ?? '') ?? []));
  const late = new AbortController();
  const timer = clock.after(LOOKUP_MS, () => late.abort());
  return Promise.all([...new Set(hosts)].map((host) => network.lookUp(host, late.signal))).then((found) => {
    timer.cancel();
    const ips = found.flat().slice(0, MOST_PEERS);
    return Promise.all([Promise.resolve(ips), sourcesFor(ips), sourcesFor(FAR_AWAY)]);
  });
}

/** Those with the highest score. */
function best<T>(all: readonly T[], score: (one: T) => number | boolean): T[] {
  const highest = Math.max(...all.map((one) => Number(score(one))));
  return all.filter((one) => Number(score(one)) === highest);
}

/** Of one or more addresses of this machine, picks the one at which `peers` are most likely to reach it. */
export function chooseInterface(
  env: ChoiceEnv,
  candidates: readonly NetworkInterface[],
  peers: readonly string[],
): Promise<InterfaceChoice> {
  const { network } = env;
  const needsRoutes =
    network.sourceFor !== undefined && (candidates.length > 1 || candidates.some(isVirtual));
  const routes = needsRoutes ? findRoutes(env, peers) : Promise.resolve<Routes>([[], [], []]);
  return routes.then((found) => rank(candidates, network.interfaces(), found));
}

function rank(
  candidates: readonly NetworkInterface[],
  all: readonly NetworkInterface[],
  [peerIps, toPeers, byDefault]: Routes,
): InterfaceChoice {
  /** The source of a route may be another address of the same interface. */
  const routes = (sources: readonly string[], { name, ip }: NetworkInterface): number =>
    all
      .filter((own) => own.name === name && isIP(own.ip) === isIP(ip))
      .flatMap((own) => sources.filter((source) => source === own.ip)).length;

  const criteria: ((one: NetworkInterface) => number | boolean)[] = [
    (one) => routes(toPeers, one) > 0,
    ({ ip }) => isIPv4(ip),
    ({ ip }) => peerIps.includes(ip),
    (one) => routes(toPeers, one),
    ({ ip }) => toPeers.includes(ip),
    (one) => routes(byDefault, one) > 0,
    (one) => !isVirtual(one),
  ];
  const chosen = criteria.reduce(best, candidates)[0] as NetworkInterface;
  return { chosen, by: routes(toPeers, chosen) ? 'peers' : routes(byDefault, chosen) ? 'default' : 'guess' };
}
