import type { Address } from '../../core/address.js';
import type { Secret } from '../../core/secret.js';
import type { TlsOptions } from '../../core/env.js';

/** One `server.N` line. */
export interface ServerEntry {
  readonly id: number;
  /** Where it talks to its peers: the host, and the line's first port. */
  readonly peer: Address;
  /** Only shown in `/zookeeper/config`. Elections use the peer port. */
  readonly electionPort: number;
  readonly role: 'participant' | 'observer';
  /** What follows the semicolon. Its host is `0.0.0.0` where only a port was given. */
  readonly client: Address | undefined;
}

export interface Ensemble {
  /** In the order of their ids. This server is among them, with `advertisedHost` as its host. */
  readonly servers: readonly ServerEntry[];
  /** The address to bind for peers, and the one that they dial. They differ for a wildcard bind. */
  readonly bindHost: string;
  readonly advertisedHost: string;
  readonly allowInsecure: boolean;
  readonly secrets: readonly Secret[] | undefined;
}

/** All that a server runs on: checked, and with every default filled in. */
export interface Settings {
  /** From `myid`. A standalone server without one has 0. */
  readonly serverId: number;
  /** Undefined for a standalone server. */
  readonly ensemble: Ensemble | undefined;
  readonly consensus: 'zab' | 'raft';
  readonly dataDir: string;
  /** Never written to. Apache ZooKeeper may have left its log there. */
  readonly dataLogDir: string | undefined;
  /** Whether a missing `dataDir` is made, and whether a server with no data may begin an empty tree. */
  readonly autocreateDataDir: boolean;
  readonly autocreateDatabase: boolean;
  readonly snapCount: number;
  /** Undefined leaves it to the memory that the process has. */
  readonly maxStateBytes: number | undefined;

  /** At least one of the two is set. Port 0 takes any free one. */
  readonly clientAddress: Address | undefined;
  readonly secure: { readonly address: Address; readonly tls: TlsOptions } | undefined;
  /** Where the admin pages are served, if anywhere. */
  readonly adminAddress: Address | undefined;
  /** Per IP address, and in all. 0 is no limit. */
  readonly maxClientCnxns: number;
  readonly maxCnxns: number;
  readonly globalOutstandingLimit: number;
  readonly maxFrameBytes: number;
  readonly fourLetterWords: ReadonlySet<string> | 'all';

  readonly tickTime: number;
  readonly minSessionTimeout: number;
  readonly maxSessionTimeout: number;
  readonly localSessions: boolean;
  readonly localSessionsUpgrading: boolean;
  readonly readOnlyMode: boolean;

  readonly reconfigEnabled: boolean;
  readonly standaloneEnabled: boolean;
  readonly extendedTypes: boolean;
  /** How often the leader removes empty containers and TTL nodes that are due. */
  readonly containerCheckIntervalMs: number;
  /** After this, a container that never had a child goes too. 0 is never. */
  readonly containerMaxNeverUsedMs: number;

  readonly skipAcl: boolean;
  /** The superusers, who pass every ACL: a digest id, SASL user names, and a certificate's subject. */
  readonly superDigest: string | undefined;
  readonly saslSuperUsers: readonly string[];
  readonly x509SuperUser: string | undefined;
  /** Passwords by user name, from jaas.conf. Undefined without a `Server` section. */
  readonly saslUsers: ReadonlyMap<string, string> | undefined;
  readonly allowSaslFailedClients: boolean;
  /** Unless this is empty, a client needs an identity in any one of these schemes before other requests. */
  readonly requiredSchemes: readonly string[];
}
