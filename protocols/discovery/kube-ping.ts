import { isIP } from 'node:net';
import { isWildcard, type Address } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';
import { discoveryHeader, BaseDiscovery, portsFrom, type Lookup } from './base-discovery.js';
import { PodLister } from './kubernetes/pod-lister.js';
import type { Pod } from './kubernetes/pod-page.js';
import { apiOptions, settingsOf } from './kubernetes/settings.js';
import { RemoteList } from './remote-list.js';

/** How old a list may be for a search that a founding or a recovery rests on. */
const FRESH_MS = 1000;
/** The same for a routine search. New members list the pods themselves, and call. */
const ROUTINE_MS = 10_000;
/**
 * A container may start before its node reports the pod's address. A member in it calls the listed ones within this
 * time. A pod that stays without an address for longer is stuck, and holds nothing up.
 */
const CALL_MS = 5000;

export const kubePing = defineLayer(
  {
    name: 'KUBE_PING',
    summary:
      'Finds members by asking the Kubernetes API for their pods. It needs the permission to `list` pods.',
    options: {
      ...apiOptions,
      port: option
        .integer({ min: 1, max: 65535 })
        .optional()
        .describe(
          "The port to try at each pod. By default, it tries the transport's `bind_port` and any further ports up to this member's own.",
        ),
      port_range: option
        .integer({ max: 1000 })
        .default(0)
        .describe('How many ports after the first to try as well.'),
    },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, options) => {
    const { clock, kubernetes, network } = stack.env;
    const transport = stack.service('transport');
    const withLabels = options.labels === undefined ? '' : ` with the labels "${options.labels}"`;
    let lister: PodLister | undefined;
    let namespace: string;
    /** When each pod that has no address was first listed so. */
    let addresslessSince = new Map<string, number>();

    const pods = new RemoteList<readonly Pod[]>(stack.env, (done) =>
      lister?.list((reading) => {
        if ('list' in reading) noteAddressless(reading.list);
        done(reading);
      }),
    );

    function noteAddressless(list: readonly Pod[]): void {
      const names = list.flatMap(({ name, ips }) => (ips.length === 0 ? name : []));
      addresslessSince = new Map(names.map((name) => [name, addresslessSince.get(name) ?? clock.now()]));
    }

    /** A pod with both families is asked at one. Members are taken to listen on the same family as this one. */
    function hostsOf(list: readonly Pod[] = []): string[] {
      const family = isIP(stack.self.address.host);
      return [...new Set(list.flatMap(({ ips }) => ips.find((ip) => isIP(ip) === family) ?? ips[0] ?? []))];
    }

    function addressesAt(hosts: readonly string[]): Address[] {
      const { first, range: taken } = transport.triedPorts;
      const range = Math.max(options.port_range, options.port === undefined ? taken : 0);
      return hosts.flatMap((host) => portsFrom({ host, port: options.port ?? first }, range));
    }

    /**
     * Whether others can find this member's view. Only then may a search complete. Of two views that each find
     * themselves in a list, the one that lists later also finds the other, so they never both found a group.
     */
    function isListed(hosts: readonly string[]): boolean {
      const { boundIp } = transport;
      const bound = isWildcard(boundIp) ? network.interfaces().map(({ ip }) => ip) : [boundIp];
      const inView = (stack.view?.members ?? [stack.self]).map(({ address }) => address.host);
      const ours = new Set([...bound, ...inView]);
      return hosts.some((host) => ours.has(host));
    }

    function describeUnlisted(list: readonly Pod[]): string {
      const cure = "Check KUBE_PING's labels and namespace against this pod's";
      if (list.length === 0)
        return `The namespace ${namespace} has no running pod${withLabels}, not even this one. ${cure}.`;
      return (
        `No pod${withLabels} in the namespace ${namespace} has this member's address, ${stack.self.address.host}, so ` +
        `others cannot find it. ${cure}, and that bind_addr is the pod's status.podIP.`
      );
    }

    const isReachable = (host: string): boolean => !transport.whyUnreachable(host);

    /** Unlike a name in DNS, a pod does not move to loopback later. So this stops even a member that has a view. */
    function checkReachable(hosts: readonly string[]): void {
      const [host] = hosts;
      if (host === undefined || hosts.some(isReachable)) return;
      const why = transport.whyUnreachable(host) ?? '';
      throw new QuorateError(
        'BAD_OPTION',
        `Kubernetes lists a pod at ${host}, but ${why}: the pod's status.podIP.`,
      );
    }

    const run =
      (maxAgeMs: number): Lookup['run'] =>
      (found, addLookup, failed) => {
        function ask(hosts: readonly string[]): void {
          const addresses = addressesAt(hosts.filter(isReachable));
          if (addresses.length > 0) addLookup({ subject: 'the listed pods', run: (give) => give(addresses) });
        }
        // These are asked at once, so that members find each other again while the API server is slow or away.
        const known = new Set(hostsOf(pods.last));
        ask([...known]);
        pods.read(maxAgeMs, (reading) => {
          if ('failure' in reading) return failed(reading.failure);
          const hosts = hostsOf(reading.list);
          checkReachable(hosts);
          ask(hosts.filter((host) => !known.has(host)));
          const starting = [...addresslessSince].filter(([, since]) => clock.now() - since < CALL_MS);
          if (starting.length === 0 && !isListed(hosts)) return failed(describeUnlisted(reading.list));
          for (const [name] of starting)
            addLookup({ subject: `the pod ${name} (it has no address yet)`, run: (give) => give([]) });
          found([]);
        });
      };

    const discovery = new BaseDiscovery(stack, (isAwaited) => {
      const isRoutine = !isAwaited && isListed(hostsOf(pods.last));
      return [{ subject: `the list of pods${withLabels}`, run: run(isRoutine ? ROUTINE_MS : FRESH_MS) }];
    });

    return {
      ...discovery.layer,
      start() {
        if (!kubernetes)
          throw new QuorateError('BAD_OPTION', 'KUBE_PING needs an `env` that has `kubernetes`.');
        if (options.port === undefined && transport.triedPorts.first === 0) {
          const message =
            'KUBE_PING asks each pod at a known port. Set bind_port to the same port in all, such as 7800.';
          throw new QuorateError('BAD_OPTION', message);
        }
        const settings = settingsOf(kubernetes, options);
        namespace = settings.namespace;
        lister = new PodLister(stack, kubernetes, settings);
      },
      close: () => Promise.resolve(lister?.abort()),
    };
  },
);
