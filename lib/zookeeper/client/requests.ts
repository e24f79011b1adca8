import { checkText } from '../../core/names.js';
import { AddWatchMode, Op, Status, WatcherType, Xid } from '../protocol/codes.js';
import type { JuteReader, JuteWriter } from '../protocol/jute.js';
import { OPEN_ACL, readAcl, readIdentity, readStat, writeAcl, type Acl } from '../protocol/records.js';
import { badArgument, bytesOf, checkAcl, createModeOf, listOf, versionOf } from './arguments.js';
import type { Chroot } from './chroot.js';
import type { Credential } from './settings.js';
import type { Data, NodeData, NodeOptions, Reconfiguration } from './types.js';

/** One opcode with its arguments: how to ask, and how to read the answer. */
export interface Request<T> {
  readonly op: number;
  /** For the opcodes that have an xid of their own. */
  readonly xid?: number;
  /** As the caller wrote it, for errors. */
  readonly path?: string;
  readonly isWrite?: boolean;
  /** A status that is an answer and no failure, and what it answers. */
  readonly absent?: { readonly status: number; readonly result: T };
  write(writer: JuteWriter): unknown;
  read(reader: JuteReader): T;
}

export const CONFIG_PATH = '/zookeeper/config';

const nothing = (): undefined => undefined;

function readData(reader: JuteReader): NodeData {
  const view = reader.buffer();
  // A view would keep the socket's whole chunk alive.
  return { data: view && Buffer.from(view), stat: readStat(reader) };
}

export const CLOSE_SESSION: Request<undefined> = { op: Op.closeSession, write: nothing, read: nothing };

/** Equal credentials have the same `key`. */
export function authRequest({ scheme, auth }: Credential): Request<undefined> & { readonly key: string } {
  checkText('An auth scheme', scheme);
  if (typeof auth !== 'string' && !(auth instanceof Uint8Array))
    throw badArgument('Credentials must be a string, such as "user:password", or a Buffer.');
  const bytes = Buffer.from(auth);
  return {
    key: `${scheme}:${bytes.toString('hex')}`,
    op: Op.auth,
    xid: Xid.auth,
    write: (writer) => writer.int(0).string(scheme).buffer(bytes),
    read: nothing,
  };
}

/** The requests that callers make, with their arguments checked and the chroot applied. */
export class Requests {
  constructor(private readonly chroot: Chroot) {}

  create(path: string, data: Data, options: NodeOptions, plainOp: number = Op.create): Request<string> {
    const mode = createModeOf(options);
    const { acl = OPEN_ACL, ttl, container, sequential } = options;
    checkAcl(acl);
    const serverPath = this.chroot.toServer(path, sequential);
    const op = container ? Op.createContainer : ttl === undefined ? plainOp : Op.createTtl;
    const write = (writer: JuteWriter): void => {
      writeAcl(writer.string(serverPath).buffer(bytesOf(data)), acl).int(mode);
      if (ttl !== undefined) writer.safeLong(ttl);
    };
    return { op, path, isWrite: true, write, read: (reader) => this.chroot.toClient(reader.string()) };
  }

  createWithStat(path: string, data: Data, options: NodeOptions) {
    const create = this.create(path, data, options, Op.create2);
    return {
      ...create,
      absent: undefined,
      read: (reader: JuteReader) => ({ path: create.read(reader), stat: readStat(reader) }),
    };
  }

  delete(path: string, version: number | undefined) {
    return this.#change(Op.delete, path, nothing, version, nothing);
  }

  check(path: string, version: number | undefined) {
    return this.#change(Op.check, path, nothing, version, nothing);
  }

  setData(path: string, data: Data, version: number | undefined) {
    return this.#change(Op.setData, path, (writer) => writer.buffer(bytesOf(data)), version, readStat);
  }

  setAcl(path: string, acl: Acl, version: number | undefined) {
    checkAcl(acl);
    return this.#change(Op.setAcl, path, (writer) => writeAcl(writer, acl), version, readStat);
  }

  exists(path: string, watch: boolean) {
    const request = this.#on(Op.exists, path, readStat, (writer) => writer.boolean(watch));
    return { ...request, absent: { status: Status.noNode, result: undefined } };
  }

  getData(path: string, watch: boolean) {
    return this.#on(Op.getData, path, readData, (writer) => writer.boolean(watch));
  }

  getChildren(path: string, watch: boolean) {
    const read = (reader: JuteReader) => reader.strings();
    return this.#on(Op.getChildren, path, read, (writer) => writer.boolean(watch));
  }

  getChildrenWithStat(path: string, watch: boolean) {
    const read = (reader: JuteReader) => ({ children: reader.strings(), stat: readStat(reader) });
    return this.#on(Op.getChildren2, path, read, (writer) => writer.boolean(watch));
  }

  getAcl(path: string) {
    return this.#on(Op.getAcl, path, (reader) => ({ acl: readAcl(reader), stat: readStat(reader) }));
  }

  sync(path: string) {
    return this.#on(Op.sync, path, nothing);
  }

  getAllChildrenNumber(path: string) {
    return this.#on(Op.getAllChildrenNumber, path, (reader) => reader.int());
  }

  /** The server compares text, so under the chroot `/app` it also lists `/apple`. */
  getEphemerals(prefix: string) {
    const { chroot } = this;
    return this.#on(Op.getEphemerals, prefix, (reader) =>
      reader.strings().flatMap((path) => (chroot.contains(path) ? chroot.toClient(path) : [])),
    );
  }

  whoAmI() {
    return { op: Op.whoAmI, write: nothing, read: (reader: JuteReader) => reader.vector(readIdentity) };
  }

  addWatch(path: string, kind: keyof typeof AddWatchMode) {
    return this.#on(Op.addWatch, path, nothing, (writer) => writer.int(AddWatchMode[kind]));
  }

  /** Answers whether there was such a watch. */
  watches(op: number, path: string, type: keyof typeof WatcherType): Request<boolean> {
    if (!Object.hasOwn(WatcherType, type))
      throw badArgument(`A watch's type must be one of ${Object.keys(WatcherType).join(', ')}.`);
    const writeType = (writer: JuteWriter) => writer.int(WatcherType[type]);
    const request = this.#on(op, path, () => true, writeType);
    return { ...request, absent: { status: Status.noWatcher, result: false } };
  }

  reconfig({ add, remove, members, fromVersion = -1n }: Reconfiguration): Request<NodeData> {
    const lists = Object.entries({ add, remove, members }).map(([name, list]) =>
      listOf<number | string>(name, list ?? []).join(','),
    );
    if (Boolean(lists[0] || lists[1]) === Boolean(lists[2]))
      throw badArgument('reconfig takes servers to add and remove, or else the whole list of members.');
    if (typeof fromVersion !== 'bigint' || BigInt.asIntN(64, fromVersion) !== fromVersion)
      throw badArgument('fromVersion must be a bigint of 64 bits.');
    const write = (writer: JuteWriter): void => {
      // An empty list must be null: the server tells the two forms apart by that.
      for (const list of lists) writer.buffer(list ? Buffer.from(list) : null);
      writer.long(fromVersion);
    };
    return { op: Op.reconfig, path: CONFIG_PATH, isWrite: true, write, read: readData };
  }

  #on<T>(
    op: number,
    path: string,
    read: Request<T>['read'],
    rest: Request<T>['write'] = nothing,
  ): Request<T> {
    const serverPath = this.chroot.toServer(path);
    return { op, path, read, write: (writer) => rest(writer.string(serverPath)) };
  }

  #change<T>(
    op: number,
    path: string,
    value: Request<T>['write'],
    version: number | undefined,
    read: Request<T>['read'],
  ): Request<T> {
    const serverPath = this.chroot.toServer(path);
    const write = (writer: JuteWriter): void => {
      value(writer.string(serverPath));
      writer.int(versionOf(version));
    };
    return { op, path, isWrite: true, write, read };
  }
}
