import { AddWatchMode, EventType, Op, Permission, Status, WatcherType } from '../../protocol/codes.js';
import { MalformedError, type JuteWriter } from '../../protocol/jute.js';
import { nameOf } from '../../protocol/paths.js';
import {
  OPEN_ACL,
  readMulti,
  writeAcl,
  writeIdentity,
  writeMultiEnd,
  writeMultiHeader,
  writeStat,
  type Identity,
} from '../../protocol/records.js';
import { permits } from '../../state/acl.js';
import type { Tree } from '../../state/tree.js';
import type { Znode } from '../../state/znode.js';
import { LimitError, serverLimits } from '../limits.js';
import type { Request } from '../connections/request.js';
import { Watch } from '../watch-manager.js';
import type { Connection } from '../connections/connection.js';

/** Answers a request from this server's own tree. It writes a body only if it succeeds. */
type Read = (request: Request, connection: Connection, tree: Tree, reply: JuteWriter) => Status;

/** In an event whose cause is not known. */
const NO_ZXID = -1n;

const WATCHER_TYPES = new Map<number, number>([
  [WatcherType.children, Watch.children],
  [WatcherType.data, Watch.data],
  [WatcherType.any, Watch.any],
  [WatcherType.persistent, Watch.persistent],
  [WatcherType.recursive, Watch.recursive],
]);

const ADD_WATCH_MODES = new Map<number, number>([
  [AddWatchMode.persistent, Watch.persistent],
  [AddWatchMode.recursive, Watch.recursive],
]);

function find(
  { caller }: Request,
  tree: Tree,
  path: string,
  permissions: number = Permission.read,
): Znode | Status {
  const node = tree.nodes.get(path || '/');
  if (!node) return Status.noNode;
  return permits(node.acl, permissions, caller) ? node : Status.noAuth;
}

const watchable =
  (kind: number, write: (reply: JuteWriter, node: Znode) => unknown): Read =>
  (request, connection, tree, reply) => {
    const path = request.body.string();
    const watches = request.body.boolean();
    const node = find(request, tree, path);
    if (typeof node === 'number') return node;
    if (watches) connection.watch(node.path, kind);
    write(reply, node);
    return Status.ok;
  };

function writeChildren(reply: JuteWriter, node: Znode): JuteWriter {
  reply.int(node.numChildren);
  for (const { path } of node.children ?? []) reply.string(nameOf(path));
  return reply;
}

const getData = watchable(Watch.data, (reply, node) => writeStat(reply.binary(node.data), node));
const getChildren = watchable(Watch.children, writeChildren);
const getChildren2 = watchable(Watch.children, (reply, node) => writeStat(writeChildren(reply, node), node));

const exists: Read = (request, connection, tree, reply) => {
  const path = request.body.string();
  const watches = request.body.boolean();
  if (path.includes('\0')) return Status.badArguments;
  const node = find(request, tree, path);
  if (watches && node !== Status.noAuth) connection.watch(path, Watch.data);
  if (typeof node === 'number') return node;
  writeStat(reply, node);
  return Status.ok;
};

const withoutHash = ({ scheme, id }: Identity, replacement: string): string =>
  scheme === 'digest' ? id.replace(/:.*/s, replacement) : id;

const getAcl: Read = (request, _connection, tree, reply) => {
  const node = find(request, tree, request.body.string(), Permission.read | Permission.admin);
  if (typeof node === 'number') return node;
  const isAdmin = permits(node.acl, Permission.admin, request.caller);
  const acl = isAdmin ? node.acl : node.acl.map((entry) => ({ ...entry, id: withoutHash(entry, ':x') }));
  writeStat(writeAcl(reply, acl), node);
  return Status.ok;
};

const getAllChildrenNumber: Read = (request, _connection, tree, reply) => {
  const node = find(request, tree, request.body.string());
  if (typeof node === 'number') return node;
  reply.int((node.path === '/' ? tree.nodes.size : tree.subtree(node.path).length) - 1);
  return Status.ok;
};

const getEphemerals: Read = ({ body }, connection, tree, reply) => {
  const prefix = body.string();
  const paths = Array.from(tree.ephemerals.get(connection.session?.id ?? 0n) ?? [], ({ path }) => path);
  reply.strings(['', '/'].includes(prefix.trim()) ? paths : paths.filter((path) => path.startsWith(prefix)));
  return Status.ok;
};

const whoAmI: Read = ({ caller }, _connection, _tree, reply) => {
  reply.vector(caller.identities, (_, one) => writeIdentity(reply, { ...one, id: withoutHash(one, '') }));
  return Status.ok;
};

const multiRead: Read = (request, connection, tree, reply) => {
  readMulti(request.body, (type) => {
    const read = type === Op.getData ? getData : type === Op.getChildren ? getChildren : undefined;
    if (!read) throw new MalformedError(`A multiRead cannot hold an operation of type ${type}.`);
    const start = reply.length;
    if (start > serverLimits.unsentBytes)
      throw new LimitError(`The reply to a multiRead is past ${serverLimits.unsentBytes} bytes.`);
    const status = read(request, connection, tree, writeMultiHeader(reply, type, Status.ok));
    if (status !== Status.ok) writeMultiHeader(reply.truncate(start), Op.error, status).int(status);
  });
  writeMultiEnd(reply);
  return Status.ok;
};

const addWatch: Read = ({ body }, connection, _tree, reply) => {
  const path = body.string();
  const kind = ADD_WATCH_MODES.get(body.int());
  if (kind === undefined) return Status.marshallingError;
  connection.watch(path, kind);
  reply.int(Status.ok);
  return Status.ok;
};

const checkOrRemoveWatches: Read = ({ type, body }, connection) => {
  const path = body.string();
  const kinds = WATCHER_TYPES.get(body.int());
  if (kinds === undefined) return Status.marshallingError;
  if (!connection.hasWatch(path, kinds)) return Status.noWatcher;
  if (type === Op.removeWatches) connection.removeWatch(path, kinds);
  return Status.ok;
};

/** By then, the `sync` has waited for a quorum. */
const sync: Read = ({ body }, _connection, _tree, reply) => {
  reply.string(body.string());
  return Status.ok;
};

const acknowledge: Read = () => Status.ok;

/** Sets a client's watches again after a reconnect, or fires those whose node has changed since it last heard. */
export function restoreWatches({ type, body }: Request, connection: Connection, tree: Tree): void {
  const seen = body.long();
  const restore = (kind: number, missed: (node: Znode | undefined) => EventType | undefined): void => {
    for (const path of body.strings()) {
      const node = tree.nodes.get(path);
      const event = missed(node);
      if (event === undefined) connection.watch(path, kind);
      else connection.notify(event, path, node?.acl ?? OPEN_ACL, NO_ZXID);
    }
  };
  const changed = (field: 'mzxid' | 'pzxid', event: EventType) => (node: Znode | undefined) =>
    !node ? EventType.deleted : node[field] > seen ? event : undefined;

  restore(Watch.data, changed('mzxid', EventType.dataChanged));
  restore(Watch.data, (node) => node && EventType.created);
  restore(Watch.children, changed('pzxid', EventType.childrenChanged));
  if (type === Op.setWatches) return;
  restore(Watch.persistent, () => undefined);
  restore(Watch.recursive, () => undefined);
}

export const READS: ReadonlyMap<number, Read> = new Map<number, Read>([
  [Op.exists, exists],
  [Op.getData, getData],
  [Op.getAcl, getAcl],
  [Op.getChildren, getChildren],
  [Op.getChildren2, getChildren2],
  [Op.getAllChildrenNumber, getAllChildrenNumber],
  [Op.getEphemerals, getEphemerals],
  [Op.whoAmI, whoAmI],
  [Op.multiRead, multiRead],
  [Op.addWatch, addWatch],
  [Op.checkWatches, checkOrRemoveWatches],
  [Op.removeWatches, checkOrRemoveWatches],
  [Op.sync, sync],
  [Op.ping, acknowledge],
  [Op.setWatches, acknowledge],
  [Op.setWatches2, acknowledge],
]);
