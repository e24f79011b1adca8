import { join } from 'node:path';
import type { ChannelOptions } from '../../channel/setup.js';
import type { StackObject } from '../../config/index.js';
import { formatAddress } from '../../core/address.js';
import { QuorateError } from '../../core/errors.js';
import type { Ensemble, ServerEntry, Settings } from '../config/settings.js';
import { memberName } from '../state/ensemble.js';

export const CLUSTER = 'zookeeper';

type Layer = StackObject['protocols'][number];

export const storageDirectory = ({ dataDir }: Pick<Settings, 'dataDir'>): string => join(dataDir, 'quorate');

function peerLayers(
  { servers, bindHost, advertisedHost, allowInsecure }: Ensemble,
  own: ServerEntry,
): Layer[] {
  const hosts = servers.map(({ peer }) => formatAddress(peer));
  return [
    {
      protocol: 'TCP',
      bind_addr: bindHost,
      bind_port: own.peer.port,
      external_addr: advertisedHost,
      allow_insecure: allowInsecure,
    },
    { protocol: 'TCPPING', initial_hosts: hosts },
    ...['MERGE', 'FD_SOCK', 'FD_ALL', 'VERIFY_SUSPECT'].map((protocol) => ({ protocol })),
  ];
}

function stackOf(settings: Settings): StackObject {
  const { ensemble, serverId, consensus, maxStateBytes } = settings;
  const own = ensemble?.servers.find(({ id }) => id === serverId);
  const voters = ensemble?.servers
    .filter(({ role }) => role === 'participant')
    .map(({ id }) => memberName(id));
  return {
    protocols: [
      ...(ensemble && own ? peerLayers(ensemble, own) : [{ protocol: 'LOOPBACK' }]),
      ...['NAKACK', 'UNICAST', 'GMS', 'FRAG'].map((protocol) => ({ protocol })),
      {
        protocol: consensus.toUpperCase(),
        data_dir: storageDirectory(settings),
        // The leader brings the voters into line with an edited zoo.cfg.
        check_members: false,
        // A standalone server has nobody to wait for, and has refused to start instead.
        never_found: ensemble !== undefined && !settings.autocreateDatabase,
        max_log_entries: settings.snapCount,
        ...(voters && { members: voters, learner: own?.role === 'observer' }),
        ...(consensus === 'zab' && { server_id: serverId }),
      },
      { protocol: 'REPLICA', ...(maxStateBytes !== undefined && { max_state_size: maxStateBytes }) },
    ],
  };
}

/** The stack and options of the member under one server, from its zoo.cfg. */
export function memberOf(settings: Settings): { stack: StackObject; options: ChannelOptions } {
  const name = settings.ensemble ? memberName(settings.serverId) : 'standalone';
  const secret = settings.ensemble?.secrets?.map((each) => each.reveal());
  // The servers of an ensemble are those of zoo.cfg, whatever QUORATE_DISCOVERY says.
  const properties = { secret, discovery: settings.ensemble && '' };
  return { stack: stackOf(settings), options: { name, properties } };
}

const SETTINGS_BY_OPTION: Readonly<Record<string, string>> = {
  allow_insecure: 'quorate.allowInsecure',
  bind_addr: "the server.N line's host",
  bind_port: 'server.N port',
  data_dir: 'dataDir',
  external_addr: 'quorate.advertisedHost',
  max_state_size: 'quorate.maxStateSize',
};

/** The stack's errors name its own options, which a user of zoo.cfg has never seen. */
export function inZooKeepersTerms(error: unknown): unknown {
  if (!(error instanceof QuorateError)) return error;
  const message = error.message
    .replace(/(?<![\w/])[a-z]+_[a-z]+\b(?!\/)/g, (option) => SETTINGS_BY_OPTION[option] ?? option)
    .replace('the property "secret"', 'quorate.secret');
  return new QuorateError(error.code, message, { cause: error });
}
