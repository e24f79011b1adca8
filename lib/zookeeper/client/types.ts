import type { WaitOptions } from '../../core/wait-options.js';
import type { Acl, Stat } from '../protocol/records.js';
import type { ZooKeeperError } from './errors.js';

/** The last three are final. While `disconnected`, the session may have expired without our knowing. */
export type SessionState = 'connected' | 'readOnly' | 'disconnected' | 'expired' | 'authFailed' | 'closed';

/** Whoever has these can take the session over. */
export interface SessionKey {
  readonly id: bigint;
  readonly password: Buffer;
}

/** Text is stored as UTF-8. Null and empty data are different values. */
export type Data = string | Uint8Array | null;

export interface WatchEvent {
  /**
   * The first four are changes. `eventsMissed` tells a persistent watcher to read again, because it was
   * disconnected or fell too far behind. After `removed` and `sessionEnded` the watch is no more.
   */
  readonly type:
    | ('created' | 'deleted' | 'dataChanged' | 'childrenChanged')
    | ('eventsMissed' | 'removed' | 'sessionEnded');
  readonly path: string;
}

/** It may call the client and wait for the answer: nothing waits for a promise that it returns. */
export type Watcher = (event: WatchEvent) => unknown;

export interface ReadOptions extends WaitOptions {
  /** Called once, at the next change. */
  readonly watch?: Watcher | undefined;
}

export interface Versioned {
  /** Fail with `BAD_VERSION` unless the node has this version. By default any will do. */
  readonly version?: number | undefined;
}

export interface NodeOptions {
  /** By default anyone may do anything. */
  readonly acl?: Acl | undefined;
  /** Deleted when the session ends. */
  readonly ephemeral?: boolean | undefined;
  /** Ten digits of the parent's counter are added to the name. */
  readonly sequential?: boolean | undefined;
  /** Deleted some time after its last child. */
  readonly container?: boolean | undefined;
  /** Deleted once it is childless and has not changed for this many milliseconds. */
  readonly ttl?: number | undefined;
}

export interface NodeData {
  readonly data: Buffer | null;
  readonly stat: Stat;
}

export type WriteOperation = { readonly path: string } & (
  | ({ readonly op: 'create'; readonly data?: Data } & NodeOptions)
  | ({ readonly op: 'setData'; readonly data: Data } & Versioned)
  | ({ readonly op: 'delete' | 'check' } & Versioned)
);

export interface ReadOperation {
  readonly op: 'getData' | 'getChildren';
  readonly path: string;
}

/** What the call of the same name gives. An entry of a `multiRead` can fail alone. */
interface Results {
  create: string;
  setData: Stat;
  delete: undefined;
  check: undefined;
  getData: NodeData | ZooKeeperError;
  getChildren: string[] | ZooKeeperError;
}

export type ResultsOf<Operations extends readonly (WriteOperation | ReadOperation)[]> = {
  -readonly [Place in keyof Operations]: Results[Operations[Place]['op']];
};

/** Give `add` and `remove`, or else `members`. Servers are written as in zoo.cfg: `server.4=host:2888:3888;2181`. */
export interface Reconfiguration {
  readonly add?: readonly string[] | undefined;
  readonly remove?: readonly (number | string)[] | undefined;
  readonly members?: readonly string[] | undefined;
  /** Fail with `BAD_VERSION` unless the present configuration has this version. */
  readonly fromVersion?: bigint | undefined;
}
