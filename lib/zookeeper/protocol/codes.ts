export const Op = {
  create: 1,
  delete: 2,
  exists: 3,
  getData: 4,
  setData: 5,
  getAcl: 6,
  setAcl: 7,
  getChildren: 8,
  sync: 9,
  ping: 11,
  getChildren2: 12,
  check: 13,
  multi: 14,
  create2: 15,
  reconfig: 16,
  checkWatches: 17,
  removeWatches: 18,
  createContainer: 19,
  createTtl: 21,
  multiRead: 22,
  auth: 100,
  setWatches: 101,
  sasl: 102,
  getEphemerals: 103,
  getAllChildrenNumber: 104,
  setWatches2: 105,
  addWatch: 106,
  whoAmI: 107,
  closeSession: -11,
  /** The type of a failed entry in the reply to a multi. */
  error: -1,
} as const;

export const XID_BYTES = 4;

/** The xids that no ordinary request has. */
export const Xid = { event: -1, ping: -2, auth: -4, setWatches: -8 } as const;

export const Status = {
  ok: 0,
  systemError: -1,
  runtimeInconsistency: -2,
  dataInconsistency: -3,
  connectionLoss: -4,
  marshallingError: -5,
  unimplemented: -6,
  operationTimeout: -7,
  badArguments: -8,
  unknownSession: -12,
  newConfigNoQuorum: -13,
  reconfigInProgress: -14,
  apiError: -100,
  noNode: -101,
  noAuth: -102,
  badVersion: -103,
  noChildrenForEphemerals: -108,
  nodeExists: -110,
  notEmpty: -111,
  sessionExpired: -112,
  invalidCallback: -113,
  invalidAcl: -114,
  authFailed: -115,
  sessionMoved: -118,
  notReadOnly: -119,
  ephemeralOnLocalSession: -120,
  noWatcher: -121,
  requestTimeout: -122,
  reconfigDisabled: -123,
  saslRequired: -124,
  quotaExceeded: -125,
  throttled: -127,
} as const;

export type Status = (typeof Status)[keyof typeof Status];

/** An enumeration, although the protocol calls it flags. */
export const CreateMode = {
  persistent: 0,
  ephemeral: 1,
  sequential: 2,
  ephemeralSequential: 3,
  container: 4,
  ttl: 5,
  ttlSequential: 6,
} as const;

export const EventType = { created: 1, deleted: 2, dataChanged: 3, childrenChanged: 4 } as const;
export type EventType = (typeof EventType)[keyof typeof EventType];

/** The session state that every event from a server carries. */
export const SYNC_CONNECTED = 3;

/** As `checkWatches` and `removeWatches` name them. */
export const WatcherType = { children: 1, data: 2, any: 3, persistent: 4, recursive: 5 } as const;

export const AddWatchMode = { persistent: 0, recursive: 1 } as const;

/** The bits of an ACL entry's `perms`. */
export const Permission = {
  /** Read the node's data, and list its children. */
  read: 1,
  /** Set its data. */
  write: 2,
  /** Create children. */
  create: 4,
  /** Delete children. */
  delete: 8,
  /** Set its ACL. */
  admin: 16,
  /** All of the above. */
  all: 31,
} as const;

export const ANY_VERSION = -1;

/** ZooKeeper's default for `jute.maxbuffer`. It bounds a whole frame. */
export const DEFAULT_MAX_FRAME_BYTES = 0xfffff;
