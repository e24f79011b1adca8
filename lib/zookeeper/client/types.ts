import type { WaitOptions } from '../../core/wait-options.js';
import type { Acl, Stat } from '../protocol/records.js';
import type { ZooKeeperError } from './errors.js';

/** The state of a session. `expired`, `authFailed` and `closed` are final. While `disconnected`, it may have expired unnoticed. */
export type SessionState = 'connected' | 'readOnly' | 'disconnected' | 'expired' | 'authFailed' | 'closed';

/** What identifies a session. Any client that has it can take the session over. */
export interface SessionKey {
  /** The session's id, as in a node's `ephemeralOwner`. */
  readonly id: bigint;
  /** The secret that the server gave with the id. */
  readonly password: Buffer;
}

/** A node's data. Text is stored as UTF-8. Null and empty data are different values. */
export type Data = string | Uint8Array | null;

/** What a `Watcher` is called with. */
export interface WatchEvent {
  /**
   * The first four are changes. `eventsMissed` tells a persistent watcher to read again, because it was
   * disconnected or fell too far behind. After `removed` and `sessionEnded` the watch is no more.
   */
  readonly type:
    | ('created' | 'deleted' | 'dataChanged' | 'childrenChanged')
    | ('eventsMissed' | 'removed' | 'sessionEnded');
  /** The node that the event is about, without the chroot. */
  readonly path: string;
}

/** Takes the events of a watch. It may call the client and await the answer, because nothing waits for its promise. */
export type Watcher = (event: WatchEvent) => unknown;

/** The options of a read that can set a watch. */
export interface ReadOptions extends WaitOptions {
  /** Called once, at the next change. */
  readonly watch?: Watcher | undefined;
}

/** Makes a write conditional. */
export interface Versioned {
  /** Fail with `BAD_VERSION` unless the node has this version. By default any will do. */
  readonly version?: number | undefined;
}

/** The kind of node to create. The default is a persistent one. */
export interface NodeOptions {
  /** Who may do what with the node. By default anyone may do anything. */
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

/** What `getData` resolves to. */
export interface NodeData {
  /** The data. It is null only if null was stored. */
  readonly data: Buffer | null;
  /** The node's metadata. */
  readonly stat: Stat;
}

/** One operation of a `multi`. A `check` changes nothing, and fails unless the node exists with that version. */
export type WriteOperation = {
  /** The node to write or check. */
  readonly path: string;
} & (
  | ({
      /** Creates the node. */
      readonly op: 'create';
      /** Empty by default. */
      readonly data?: Data;
    } & NodeOptions)
  | ({
      /** Replaces the node's data. */
      readonly op: 'setData';
      /** The new data. */
      readonly data: Data;
    } & Versioned)
  | ({
      /** Deletes the node, or only checks its version. */
      readonly op: 'delete' | 'check';
    } & Versioned)
);

/** One read of a `multiRead`. */
export interface ReadOperation {
  /** The read to make. */
  readonly op: 'getData' | 'getChildren';
  /** The node to read. */
  readonly path: string;
}

/** What the call of the same name gives. An entry of a `multiRead` can fail alone. */
interface Results {
  /** The path of the new node. */
  create: string;
  /** The node's new stat. */
  setData: Stat;
  /** A delete has no result. */
  delete: undefined;
  /** A check has no result. */
  check: undefined;
  /** The data and the stat, or why this read failed. */
  getData: NodeData | ZooKeeperError;
  /** The names of the children, or why this read failed. */
  getChildren: string[] | ZooKeeperError;
}

/** The results of a `multi` or `multiRead`: one for each operation, in the same order. */
export type ResultsOf<Operations extends readonly (WriteOperation | ReadOperation)[]> = {
  -readonly [Place in keyof Operations]: Results[Operations[Place]['op']];
};

/** A change of the ensemble. Give `add` and `remove`, or else `members`. Servers are written as in zoo.cfg: `server.4=host:2888:3888;2181`. */
export interface Reconfiguration {
  /** Servers to add, or whose line to replace. */
  readonly add?: readonly string[] | undefined;
  /** The ids of servers to remove. */
  readonly remove?: readonly (number | string)[] | undefined;
  /** The whole new list of servers. */
  readonly members?: readonly string[] | undefined;
  /** Fail with `BAD_VERSION` unless the present configuration has this version. */
  readonly fromVersion?: bigint | undefined;
}
