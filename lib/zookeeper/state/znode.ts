import { stringBytes } from '../../blocks/store/heap-bytes.js';
import type { JuteReader, JuteWriter } from '../protocol/jute.js';
import { writeAcl, type Acl, type Stat } from '../protocol/records.js';
import { heldBytesOf, readSharedAcl, type AclPool } from './acl.js';

/** A node's `lifetime` is one of these, or its TTL in milliseconds. */
export const Lifetime = { plain: 0, container: -1 } as const;

/** Measured: what a node takes beside its path, data and ACL, if it has been written to and has siblings. */
const NODE_BYTES = 320;
/** Its place in the set of its session's nodes, or of containers and TTL nodes. */
const INDEXED_NODE_BYTES = 64;

/** One node of the tree. It is its own `Stat`. */
export class Znode implements Stat {
  mzxid: bigint;
  pzxid: bigint;
  mtime: number;
  version = 0;
  aversion = 0;
  /** Counts every child that was ever created, as a signed 32-bit number. It is the next sequence number. */
  createdChildren = 0;
  children: Set<Znode> | undefined;
  sequence = 0;

  constructor(
    readonly path: string,
    /** One character per byte. */
    public data: string | null,
    public acl: Acl,
    readonly czxid: bigint,
    readonly ctime: number,
    readonly ephemeralOwner = 0n,
    readonly lifetime: number = Lifetime.plain,
  ) {
    this.mzxid = this.pzxid = czxid;
    this.mtime = ctime;
  }

  get dataLength(): number {
    return this.data?.length ?? 0;
  }

  get heldBytes(): number {
    const isIndexed = this.ephemeralOwner !== 0n || this.lifetime !== Lifetime.plain;
    const fixed = NODE_BYTES + (isIndexed ? INDEXED_NODE_BYTES : 0);
    return fixed + stringBytes(this.path) + this.dataLength + heldBytesOf(this.acl);
  }

  get numChildren(): number {
    return this.children?.size ?? 0;
  }

  /** Creations plus deletions. */
  get cversion(): number {
    return (2 * this.createdChildren - this.numChildren) | 0;
  }

  /** Without its children. */
  copy(): Znode {
    const copy = new Znode(
      this.path,
      this.data,
      this.acl,
      this.czxid,
      this.ctime,
      this.ephemeralOwner,
      this.lifetime,
    );
    copy.mzxid = this.mzxid;
    copy.pzxid = this.pzxid;
    copy.mtime = this.mtime;
    copy.version = this.version;
    copy.aversion = this.aversion;
    copy.createdChildren = this.createdChildren;
    return copy;
  }

  /** Whether it is a container or a TTL node that the leader should remove at this time. */
  isExpired(time: number, maxNeverUsedMs: number): boolean {
    if (this.lifetime === Lifetime.plain || this.numChildren > 0) return false;
    const idleMs = time - this.mtime;
    if (this.lifetime !== Lifetime.container) return idleMs > this.lifetime;
    return this.createdChildren !== 0 || (maxNeverUsedMs > 0 && idleMs > maxNeverUsedMs);
  }
}

export function saveZnode(writer: JuteWriter, node: Znode): void {
  writeAcl(writer.string(node.path).binary(node.data), node.acl);
  writer.long(node.czxid).safeLong(node.ctime).long(node.ephemeralOwner).safeLong(node.lifetime);
  writer.long(node.mzxid).long(node.pzxid).safeLong(node.mtime);
  writer.int(node.version).int(node.aversion).int(node.createdChildren);
}

export function loadZnode(reader: JuteReader, acls: AclPool): Znode {
  // A bigint is an object of its own, and most of these equal one that is already there.
  const longOr = (usual: bigint, value = reader.long()): bigint => (value === usual ? usual : value);
  const node = new Znode(
    reader.string(),
    reader.binary(),
    acls.share(readSharedAcl(reader)),
    reader.long(),
    reader.safeLong(),
    longOr(0n),
    reader.safeLong(),
  );
  node.mzxid = longOr(node.czxid);
  node.pzxid = longOr(node.czxid);
  node.mtime = reader.safeLong();
  node.version = reader.int();
  node.aversion = reader.int();
  node.createdChildren = reader.int();
  return node;
}
