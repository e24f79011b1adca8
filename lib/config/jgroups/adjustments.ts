import { isIPv6 } from 'node:net';
import { DEFAULT_PORTS } from '../../core/address.js';
import { option } from '../../core/options.js';
import { errorAt } from '../model/description.js';
import type { Draft, DraftLayer } from './draft.js';

/* Settings that the table cannot carry one for one, since they depend on others or mean something else here. */

type Adjustment = (layer: DraftLayer, draft: Draft) => void;

function bindAddress(transport: DraftLayer, draft: Draft): void {
  const interfaceName = transport.input('bind_interface', option.text());
  if (transport.isSet('bind_addr')) {
    if (interfaceName !== undefined) draft.note(transport, 'bind_interface is left out: bind_addr is set');
  } else if (interfaceName !== undefined) {
    transport.set('bind_addr', `match-interface:${interfaceName.replaceAll('.', '\\.')}`);
    draft.note(transport, `bind_interface becomes ${transport.name} bind_addr`);
  } else if (transport.writtenAs?.endsWith('SHARED_LOOPBACK') !== true) {
    const cure = 'To reach other machines, set the property jgroups.bind_addr';
    draft.note(transport, `${transport.name} has no bind_addr, so it listens on loopback only. ${cure}`);
  }
}

function tls(tcp: DraftLayer, draft: Draft): void {
  if (![...tcp.inputs.keys()].some((name) => name.startsWith('tls.'))) return;
  if (tcp.input('tls.enabled', option.flag()) === false)
    return draft.note(tcp, 'The tls attributes of TCP are left out: tls.enabled is off');
  requireSecret(draft, tcp, 'TLS on TCP');
}

/** Whatever else the file says: a stack that was protected in JGroups never runs in the clear. */
export function requireSecret(draft: Draft, at: { readonly place: string }, subject: string): void {
  draft.transport?.set('require_secret', true);
  draft.note(at, `${subject} becomes require_secret on the transport: the stack starts only with a secret`);
}

function multicastSwitch(udp: DraftLayer, draft: Draft): void {
  if (udp.input('ip_mcast', option.flag()) === false) {
    udp.settings.delete('mcast_addr');
    draft.note(udp, 'UDP mcast_addr is left out: with ip_mcast off, a multicast goes to each member in turn');
  }
  // As in JGroups, any number of members fit on one host, unless they are looked for at known ports.
  else if (!['TCPPING', 'DNS_PING', 'KUBE_PING'].some((name) => draft.layer(name)))
    udp.setDefault('bind_port', 0);
}

/** The table's default groups are IPv4, which a socket that is bound to an IPv6 address cannot join. */
const ipv6Group =
  (group: string): Adjustment =>
  (layer, { transport }) => {
    const setting = layer.settings.get('mcast_addr');
    const isDefault = setting !== undefined && setting.writtenAs === undefined;
    if (isDefault && isIPv6(String(transport?.valueOf('bind_addr')))) layer.set('mcast_addr', group);
  };

/** An A record has no port, and JGroups then asks at those that its own transport may take. */
function dnsPorts(dnsPing: DraftLayer, { transport }: Draft): void {
  // A bind_port of 0 is no port that others could know.
  dnsPing.setDefault('port', Number(transport?.valueOf('bind_port')) || DEFAULT_PORTS.first);
  dnsPing.setDefault('port_range', transport?.valueOf('port_range'));
}

/** Leaving these out would change whom the member talks to, or how. */
function kubeDemands(kubePing: DraftLayer): void {
  const refuse = (attribute: string, instead: string): never => {
    const { place } = kubePing.inputs.get(attribute) ?? kubePing;
    throw errorAt(place, 'BAD_OPTION', `KUBE_PING ${attribute} is not supported with that value. ${instead}`);
  };
  if (kubePing.input('masterProtocol', option.choice('https', 'http')) === 'http')
    refuse('masterProtocol', "The token is sent only over HTTPS. Use the API server's HTTPS port.");
  if (kubePing.input('split_clusters_during_rolling_update', option.flag()))
    refuse(
      'split_clusters_during_rolling_update',
      "To keep versions apart, put the version in the cluster's name.",
    );
}

/** JGroups' FD waits `timeout` for each of `max_tries` answers. */
function triesToTimeout(fdAll: DraftLayer, draft: Draft): void {
  if (fdAll.inputs.size === 0) return;
  if (fdAll.isSet('timeout'))
    return draft.note(fdAll, 'FD timeout and max_tries are left out: FD_ALL has a timeout');
  const eachTryMs = fdAll.input('timeout', option.duration()) ?? 3000;
  const tries = fdAll.input('max_tries', option.integer({ min: 1 })) ?? 5;
  fdAll.set('timeout', eachTryMs * tries);
  draft.note(fdAll, `FD timeout times max_tries (${eachTryMs} ms, ${tries} times) becomes FD_ALL timeout`);
}

/** A file may set only the interval or only the timeout, to a value that does not suit our default for the other. */
const fitHeartbeatsInTimeout =
  (beat: string, timeout: string, { evenIfBothSet }: { evenIfBothSet: boolean }): Adjustment =>
  (layer, draft) => {
    const BEATS = 3;
    const beatMs = Number(layer.valueOf(beat));
    const timeoutMs = Number(layer.valueOf(timeout));
    if (timeoutMs >= BEATS * beatMs || (layer.isSet(beat) && layer.isSet(timeout) && !evenIfBothSet)) return;
    const [changed, value] = layer.isSet(timeout)
      ? [beat, Math.floor(timeoutMs / BEATS)]
      : [timeout, BEATS * beatMs];
    layer.set(changed, value);
    draft.note(
      layer,
      `${layer.name} ${changed} is set to ${value} ms: ${BEATS} heartbeats must fit in ${timeout}`,
    );
  };

function acknowledgementTick(layer: DraftLayer, draft: Draft): void {
  const givenMs = layer.input('xmit_interval', option.duration({ min: 0 }));
  if (givenMs === undefined) return;
  const ourMs = Number(layer.valueOf('xmit_interval'));
  if (givenMs > 0 && givenMs <= ourMs) return layer.set('xmit_interval', givenMs);
  const why = 'here it also paces acknowledgements, which a full window waits for';
  draft.note(layer, `${layer.name} xmit_interval stays at ${ourMs} ms: ${why}`);
}

function logStorage(raft: DraftLayer, draft: Draft): void {
  const logClass = raft.input('log_class', option.text());
  if (logClass === undefined) return;
  raft.setDefault('storage', logClass.endsWith('InMemoryLog') ? 'memory' : 'disk');
  draft.note(raft, `RAFT log_class becomes storage = ${String(raft.valueOf('storage'))}`);
}

const ADJUSTMENTS = new Map<string, readonly Adjustment[]>([
  ['TCP', [bindAddress, tls]],
  ['UDP', [bindAddress, multicastSwitch, ipv6Group('ff0e::8:8:8')]],
  ['PING', [ipv6Group('ff0e::5:6:7')]],
  ['DNS_PING', [dnsPorts]],
  ['KUBE_PING', [kubeDemands]],
  ['FD_ALL', [triesToTimeout, fitHeartbeatsInTimeout('interval', 'timeout', { evenIfBothSet: false })]],
  ['NAKACK', [acknowledgementTick]],
  ['UNICAST', [acknowledgementTick]],
  [
    'RAFT',
    [logStorage, fitHeartbeatsInTimeout('heartbeat_interval', 'election_timeout', { evenIfBothSet: true })],
  ],
]);

export function adjust(draft: Draft): void {
  for (const layer of draft.layers) {
    for (const adjustment of ADJUSTMENTS.get(layer.name) ?? []) adjustment(layer, draft);
  }
}
