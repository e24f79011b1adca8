import { CapturableMap } from '../../blocks/store/capturable-map.js';
import { EventType, Permission } from '../protocol/codes.js';
import { parentOf } from '../protocol/paths.js';
import { OPEN_ACL, type Acl } from '../protocol/records.js';
import { AclPool, heldBytesOf } from './acl.js';
import { Lifetime, Znode } from './znode.js';

export const CONFIG_PATH = '/zookeeper/config';
export const RESERVED_PATHS = ['/', '/zookeeper', '/zookeeper/quota', CONFIG_PATH];

const READ_ONLY_ACL: Acl = [{ perms: Permission.read, scheme: 'world', id: 'anyone' }];

/** `acl` says who may hear of it. */
export type ChangeListener = (type: EventType, path: string, acl: Acl) => void;

interface PendingMulti {
  readonly undo: (() => void)[];
  readonly changes: Parameters<ChangeListener>[];
  readonly heldBytesBefore: number;
}

/** The nodes, and the changes to them. It checks nothing: its callers have. */
export class Tree {
  /** Invariant: a parent comes before its children. */
  readonly nodes = new CapturableMap<string, Znode>();
  /** By session. */
  readonly ephemerals = new Map<bigint, Set<Znode>>();
  /** Containers and TTL nodes. */
  readonly containersAndTtls = new Set<Znode>();
  readonly acls = new AclPool();
  /** The lengths of all paths and data. */
  bytes = 0;
  #heldBytes = 0;
  /** The zxid of the latest transaction, or of the one under way. */
  zxid = 0n;
  time = 0;
  onChange: ChangeListener | undefined;
  /** Set during a multi. */
  #pendingMulti: PendingMulti | undefined;

  constructor() {
    for (const path of RESERVED_PATHS)
      this.load(new Znode(path, '', path === CONFIG_PATH ? READ_ONLY_ACL : OPEN_ACL, 0n, 0));
  }

  /** A multi counts only once it holds. */
  get heldBytes(): number {
    return this.#pendingMulti?.heldBytesBefore ?? this.#heldBytes;
  }

  /** How much the multi under way has added to `heldBytes` so far. */
  get growth(): number {
    return this.#heldBytes - this.heldBytes;
  }

  /** Starts the next transaction. As in ZooKeeper, the upper half of a zxid is the leader's epoch. */
  begin(epochStart: bigint, time: number): void {
    this.zxid = (this.zxid > epochStart ? this.zxid : epochStart) + 1n;
    this.time = time;
  }

  /** All that `attempt` changes holds if it returns true. Otherwise none of it does, and nobody hears of it. */
  atomically(attempt: () => boolean): void {
    const pendingMulti: PendingMulti = (this.#pendingMulti = {
      undo: [],
      changes: [],
      heldBytesBefore: this.#heldBytes,
    });
    const holds = attempt();
    this.#pendingMulti = undefined;
    if (holds) for (const change of pendingMulti.changes) this.onChange?.(...change);
    else for (const step of pendingMulti.undo.reverse()) step();
  }

  create(parent: Znode, node: Znode): void {
    this.#save(parent);
    this.#pendingMulti?.undo.push(() => this.#unlink(parent, node));
    this.#link(parent, node);
    parent.createdChildren = (parent.createdChildren + 1) | 0;
    parent.pzxid = this.zxid;
    this.#notify(EventType.created, node);
    this.#notify(EventType.childrenChanged, parent);
  }

  delete(node: Znode, parent = this.#parentOf(node)): void {
    this.#save(parent);
    this.#pendingMulti?.undo.push(() => this.#link(parent, node));
    this.#unlink(parent, node);
    parent.pzxid = this.zxid;
    this.#notify(EventType.deleted, node);
    this.#notify(EventType.childrenChanged, parent);
  }

  setData(node: Znode, data: string | null, version: number): void {
    this.#save(node);
    this.#replaceData(node, data);
    node.version = version;
    node.mzxid = this.zxid;
    node.mtime = this.time;
    this.#notify(EventType.dataChanged, node);
  }

  /** Never part of a multi. */
  setAcl(node: Znode, acl: Acl, aversion: number): void {
    this.#save(node);
    this.#heldBytes += heldBytesOf(acl) - heldBytesOf(node.acl);
    node.acl = acl;
    node.aversion = aversion;
  }

  /** Frees all nodes. No capture may be open, and only `load` may follow. */
  clear(): void {
    this.nodes.clear();
    this.ephemerals.clear();
    this.containersAndTtls.clear();
    this.bytes = this.#heldBytes = 0;
  }

  /** Takes a node from a snapshot. Those come in the order of `nodes`, so the root starts afresh. */
  load(node: Znode): void {
    if (node.path !== '/') return this.#link(this.#parentOf(node), node);
    this.clear();
    this.nodes.set('/', node);
    this.bytes = 1 + node.dataLength;
    this.#heldBytes = node.heldBytes;
  }

  /** The node and all below it, parents first. */
  subtree(path: string): Znode[] {
    const root = this.nodes.get(path);
    const nodes = root ? [root] : [];
    for (const { children } of nodes) for (const child of children ?? []) nodes.push(child);
    return nodes;
  }

  #parentOf({ path }: Znode): Znode {
    return this.nodes.get(parentOf(path)) as Znode;
  }

  #link(parent: Znode, node: Znode): void {
    this.nodes.set(node.path, node);
    (parent.children ??= new Set()).add(node);
    this.bytes += node.path.length + node.dataLength;
    this.#heldBytes += node.heldBytes;
    if (node.lifetime !== Lifetime.plain) this.containersAndTtls.add(node);
    const owner = node.ephemeralOwner;
    if (owner !== 0n) this.ephemerals.set(owner, (this.ephemerals.get(owner) ?? new Set()).add(node));
  }

  #unlink(parent: Znode, node: Znode): void {
    this.nodes.delete(node.path);
    if (parent.children?.delete(node) && parent.children.size === 0) parent.children = undefined;
    this.bytes -= node.path.length + node.dataLength;
    this.#heldBytes -= node.heldBytes;
    if (node.lifetime !== Lifetime.plain) this.containersAndTtls.delete(node);
    const owned = node.ephemeralOwner === 0n ? undefined : this.ephemerals.get(node.ephemeralOwner);
    if (owned?.delete(node) && owned.size === 0) this.ephemerals.delete(node.ephemeralOwner);
  }

  #replaceData(node: Znode, data: string | null): void {
    const growth = (data?.length ?? 0) - node.dataLength;
    this.bytes += growth;
    this.#heldBytes += growth;
    node.data = data;
  }

  /** Before any change to a node, for the captures that have yet to read it and for a multi that may fail. */
  #save(node: Znode): void {
    this.nodes.willChange(node.path, node);
    if (!this.#pendingMulti) return;
    const { data, version, mzxid, mtime, pzxid, createdChildren } = node;
    this.#pendingMulti.undo.push(() => {
      this.#replaceData(node, data);
      Object.assign(node, { version, mzxid, mtime, pzxid, createdChildren });
    });
  }

  #notify(type: EventType, { path, acl }: Znode): void {
    if (this.#pendingMulti) this.#pendingMulti.changes.push([type, path, acl]);
    else this.onChange?.(type, path, acl);
  }
}
