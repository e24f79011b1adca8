import { ANY_VERSION, CreateMode, Op } from '../../lib/zookeeper/protocol/codes.js';
import {
  OPEN_ACL,
  readAcl,
  readIdentity,
  readMulti,
  readStat,
  writeAcl,
  writeMultiEnd,
  writeMultiHeader,
} from '../../lib/zookeeper/protocol/records.js';

/* The bodies of requests and replies, by the names in `Op`. Nothing is checked, so tests can send nonsense. */

const bytes = (data) => (data === null ? null : Buffer.from(data));
const nullableString = (writer, text) => writer.buffer(bytes(text));

const nothing = () => ({});
const pathOnly = (writer, { path }) => nullableString(writer, path);
const watchedPath = (writer, request) => pathOnly(writer, request).boolean(request.watch ?? false);
const versionedPath = (writer, request) => pathOnly(writer, request).int(request.version ?? ANY_VERSION);
const typedPath = (writer, request) => pathOnly(writer, request).int(request.type);
const nullableAcl = (writer, acl) => (acl === null ? writer.int(-1) : writeAcl(writer, acl));

const creation =
  (usualFlags) =>
  (writer, { path, data = '', acl = OPEN_ACL, flags = usualFlags }) =>
    nullableAcl(nullableString(writer, path).buffer(bytes(data)), acl).int(flags);

const oneShotWatches = (writer, { relativeZxid, data = [], exist = [], child = [] }) =>
  writer.long(relativeZxid).strings(data).strings(exist).strings(child);

function operations(writer, { ops }) {
  for (const request of ops) REQUESTS[request.op](writeMultiHeader(writer, Op[request.op], -1), request);
  writeMultiEnd(writer);
}

export const REQUESTS = {
  create: creation(CreateMode.persistent),
  create2: creation(CreateMode.persistent),
  createContainer: creation(CreateMode.container),
  createTtl: (writer, request) => creation(CreateMode.ttl)(writer, request).long(BigInt(request.ttl)),
  delete: versionedPath,
  check: versionedPath,
  exists: watchedPath,
  getData: watchedPath,
  getChildren: watchedPath,
  getChildren2: watchedPath,
  setData: (writer, { path, data, version = ANY_VERSION }) =>
    nullableString(writer, path).buffer(bytes(data)).int(version),
  getAcl: pathOnly,
  setAcl: (writer, { path, acl, version = ANY_VERSION }) =>
    nullableAcl(nullableString(writer, path), acl).int(version),
  sync: pathOnly,
  ping: nothing,
  multi: operations,
  multiRead: operations,
  reconfig(writer, { joining = null, leaving = null, members = null, fromConfig = -1n }) {
    for (const list of [joining, leaving, members]) nullableString(writer, list);
    writer.long(fromConfig);
  },
  checkWatches: typedPath,
  removeWatches: typedPath,
  addWatch: (writer, request) => pathOnly(writer, request).int(request.mode),
  auth: (writer, { scheme, credential }) => writer.int(0).string(scheme).buffer(bytes(credential)),
  sasl: (writer, { token }) => writer.buffer(bytes(token)),
  setWatches: oneShotWatches,
  setWatches2: (writer, { persistent = [], recursive = [], ...oneShot }) =>
    oneShotWatches(writer, oneShot).strings(persistent).strings(recursive),
  getEphemerals: pathOnly,
  getAllChildrenNumber: pathOnly,
  whoAmI: nothing,
  closeSession: nothing,
};

export const opName = (code) => Object.keys(Op).find((name) => Op[name] === code);

const text = (reader) => reader.buffer()?.toString() ?? null;
const path = (reader) => ({ path: reader.string() });
const stat = (reader) => ({ stat: readStat(reader) });
const pathAndStat = (reader) => ({ ...path(reader), ...stat(reader) });
const dataAndStat = (reader) => ({ data: text(reader), ...stat(reader) });
const children = (reader) => ({ children: reader.strings() });

const results = (reader) => ({
  results: readMulti(reader, (type) => ({ op: opName(type), ...REPLIES[opName(type)]?.(reader) })),
});

/** Those that are missing have no body. Data is read as UTF-8 text, or null. */
export const REPLIES = {
  create: path,
  create2: pathAndStat,
  createContainer: pathAndStat,
  createTtl: pathAndStat,
  exists: stat,
  getData: dataAndStat,
  getChildren: children,
  getChildren2: (reader) => ({ ...children(reader), ...stat(reader) }),
  setData: stat,
  getAcl: (reader) => ({ acl: readAcl(reader), ...stat(reader) }),
  setAcl: stat,
  sync: path,
  multi: results,
  multiRead: results,
  error: (reader) => ({ status: reader.int() }),
  reconfig: dataAndStat,
  addWatch: (reader) => ({ code: reader.int() }),
  sasl: (reader) => ({ token: text(reader) }),
  getEphemerals: (reader) => ({ paths: reader.strings() }),
  getAllChildrenNumber: (reader) => ({ count: reader.int() }),
  whoAmI: (reader) => ({ identities: reader.vector(readIdentity) }),
};
