import { flagOf } from '../../core/arguments.js';
import { checkWaitOptions, WAIT_KEYS, type WaitOptions } from '../../core/wait-options.js';
import { Op, Status, type WatcherType } from '../protocol/codes.js';
import type { Acl, AclEntry, Identity, Stat } from '../protocol/records.js';
import { checkWatcher } from './arguments.js';
import { ClientBase } from './base.js';
import type { Effect } from './calls.js';
import { Chroot } from './chroot.js';
import { ZooKeeperError } from './errors.js';
import { multiReadRequest, multiRequest, NODE_KEYS } from './multi.js';
import { authRequest, CONFIG_PATH, Requests } from './requests.js';
import { settingsOf, type ClientOptions } from './settings.js';
import type * as Types from './types.js';
import type { WatchKind } from './watches.js';

/** The kind of node to create, and the limits on the wait. */
type CreateOptions = Types.NodeOptions & WaitOptions;
/** The version that the node must have, and the limits on the wait. */
type VersionOptions = Types.Versioned & WaitOptions;
/** A type of watch, and the limits on the wait. */
type WatchTypeOptions = {
  /** The type of watch that is meant. `any` by default. */
  readonly type?: keyof typeof WatcherType | undefined;
} & WaitOptions;

const keys = (...own: string[]): string[] => [...own, ...WAIT_KEYS];
const CREATE_KEYS = keys(...NODE_KEYS);
const VERSION_KEYS = keys('version');
const READ_KEYS = keys('watch');

/** One session with a ZooKeeper ensemble. Calls take effect in the order in which they are made, awaited or not. */
export class ZooKeeperClient extends ClientBase {
  readonly #requests = new Requests(this.settings.chroot);

  /** `connectString` is `host:port,host:port/chroot`. Resolves once there is a session. */
  static async connect(connectString: string, options: ClientOptions = {}): Promise<ZooKeeperClient> {
    const client = new ZooKeeperClient(settingsOf(connectString, options));
    await client.open(options);
    return client;
  }

  /** Creates a node under an existing parent. Resolves to its path, which for a sequential node ends in its number. */
  async create(path: string, data: Types.Data = '', options: CreateOptions = {}): Promise<string> {
    checkWaitOptions('create', options, CREATE_KEYS);
    return this.call(this.#requests.create(path, data, options), options);
  }

  /** As `create`, and also resolves to the new node's `Stat`. */
  async createWithStat(
    path: string,
    data: Types.Data = '',
    options: CreateOptions = {},
  ): Promise<{
    /** The new node's path. */
    path: string;
    /** Its metadata. */
    stat: Stat;
  }> {
    checkWaitOptions('createWithStat', options, CREATE_KEYS);
    return this.call(this.#requests.createWithStat(path, data, options), options);
  }

  /** Deletes a node that has no children. */
  async delete(path: string, options: VersionOptions = {}): Promise<void> {
    checkWaitOptions('delete', options, VERSION_KEYS);
    return this.call(this.#requests.delete(path, options.version), options);
  }

  /** Replaces a node's data, and resolves to its new `Stat`. */
  async setData(path: string, data: Types.Data, options: VersionOptions = {}): Promise<Stat> {
    checkWaitOptions('setData', options, VERSION_KEYS);
    return this.call(this.#requests.setData(path, data, options.version), options);
  }

  /** Replaces a node's ACL. `version` is compared with the node's `aversion`. */
  async setAcl(path: string, acl: Acl, options: VersionOptions = {}): Promise<Stat> {
    checkWaitOptions('setAcl', options, VERSION_KEYS);
    return this.call(this.#requests.setAcl(path, acl, options.version), options);
  }

  /** Applies all of the writes, or none. The error has the `index` of the operation that failed. */
  async multi<const Operations extends readonly Types.WriteOperation[]>(
    operations: Operations,
    options: WaitOptions = {},
  ): Promise<Types.ResultsOf<Operations>> {
    checkWaitOptions('multi', options);
    return this.call(multiRequest(this.#requests, operations), options) as Promise<
      Types.ResultsOf<Operations>
    >;
  }

  /** Makes several reads in one request. Each succeeds or fails alone. */
  async multiRead<const Operations extends readonly Types.ReadOperation[]>(
    operations: Operations,
    options: WaitOptions = {},
  ): Promise<Types.ResultsOf<Operations>> {
    checkWaitOptions('multiRead', options);
    const request = multiReadRequest(this.#requests, operations);
    return this.call(request, options) as Promise<Types.ResultsOf<Operations>>;
  }

  /** Resolves to the node's `Stat`, or to undefined if it is missing. Unlike the other reads, it watches a missing node too. */
  async exists(path: string, options: Types.ReadOptions = {}): Promise<Stat | undefined> {
    checkWaitOptions('exists', options, READ_KEYS);
    const effect = this.#watching(path, options.watch, 'data', 'absence');
    return this.call<Stat | undefined>(this.#requests.exists(path, !!effect), options, effect);
  }

  /** Reads a node's data and its `Stat`. */
  async getData(path: string, options: Types.ReadOptions = {}): Promise<Types.NodeData> {
    checkWaitOptions('getData', options, READ_KEYS);
    const effect = this.#watching(path, options.watch, 'data');
    return this.call(this.#requests.getData(path, !!effect), options, effect);
  }

  /** Resolves to the names of a node's children, in no particular order. */
  async getChildren(path: string, options: Types.ReadOptions = {}): Promise<string[]> {
    checkWaitOptions('getChildren', options, READ_KEYS);
    const effect = this.#watching(path, options.watch, 'children');
    return this.call(this.#requests.getChildren(path, !!effect), options, effect);
  }

  /** As `getChildren`, and also resolves to the parent's `Stat`. */
  async getChildrenWithStat(
    path: string,
    options: Types.ReadOptions = {},
  ): Promise<{
    /** The children's names, in no particular order. */
    children: string[];
    /** The parent's metadata. */
    stat: Stat;
  }> {
    checkWaitOptions('getChildrenWithStat', options, READ_KEYS);
    const effect = this.#watching(path, options.watch, 'children');
    return this.call(this.#requests.getChildrenWithStat(path, !!effect), options, effect);
  }

  /** Reads a node's ACL and its `Stat`. */
  async getAcl(
    path: string,
    options: WaitOptions = {},
  ): Promise<{
    /** The node's ACL. */
    acl: AclEntry[];
    /** Its metadata. */
    stat: Stat;
  }> {
    checkWaitOptions('getAcl', options);
    return this.call(this.#requests.getAcl(path), options);
  }

  /** Counts all descendants of a node. */
  async getAllChildrenNumber(path: string, options: WaitOptions = {}): Promise<number> {
    checkWaitOptions('getAllChildrenNumber', options);
    return this.call(this.#requests.getAllChildrenNumber(path), options);
  }

  /** This session's ephemeral nodes whose paths start with the text `prefix`. */
  async getEphemerals(prefix = '/', options: WaitOptions = {}): Promise<string[]> {
    checkWaitOptions('getEphemerals', options);
    return this.call(this.#requests.getEphemerals(prefix), options);
  }

  /** Makes the server catch up with the leader before it answers later reads. */
  async sync(path = '/', options: WaitOptions = {}): Promise<void> {
    checkWaitOptions('sync', options);
    return this.call(this.#requests.sync(path), options);
  }

  /** Reads `/zookeeper/config`, whatever the chroot. */
  async getConfig(options: Types.ReadOptions = {}): Promise<Types.NodeData> {
    checkWaitOptions('getConfig', options, READ_KEYS);
    const top = new Chroot('/');
    const effect = this.#watching(CONFIG_PATH, options.watch, 'data', undefined, top);
    return this.call(new Requests(top).getData(CONFIG_PATH, !!effect), options, effect);
  }

  /** Changes the servers of the ensemble. Resolves to the new contents of `/zookeeper/config`. */
  async reconfig(options: Types.Reconfiguration & WaitOptions): Promise<Types.NodeData> {
    checkWaitOptions('reconfig', options, keys('add', 'remove', 'members', 'fromVersion'));
    return this.call(this.#requests.reconfig(options), options);
  }

  /** Authenticates, now and on every later connection. A wrong digest password is not refused: it gives another identity. */
  async addAuth(scheme: string, auth: string | Uint8Array, options: WaitOptions = {}): Promise<void> {
    checkWaitOptions('addAuth', options);
    const request = authRequest({ scheme, auth });
    return this.call(request, options, (status) => {
      if (status === Status.ok) this.clientSession.credentials.set(request.key, request);
    });
  }

  /** Resolves to the identities that the server knows this connection by. */
  async whoAmI(options: WaitOptions = {}): Promise<Identity[]> {
    checkWaitOptions('whoAmI', options);
    return this.call(this.#requests.whoAmI(), options);
  }

  /** Sets a watch that stays after it fires. A recursive one covers the subtree, and reports no `childrenChanged`. */
  async addWatch(
    path: string,
    watcher: Types.Watcher,
    options: {
      /** Watches all descendants too. */
      readonly recursive?: boolean | undefined;
    } & WaitOptions = {},
  ): Promise<void> {
    checkWaitOptions('addWatch', options, keys('recursive'));
    checkWatcher(watcher);
    const kind = flagOf('recursive', options.recursive) ? 'recursive' : 'persistent';
    return this.call(this.#requests.addWatch(path, kind), options, this.#watching(path, watcher, kind));
  }

  /** Removes one watcher from a path, even while disconnected. Resolves to whether it was watching, and it is not called after that. */
  async removeWatcher(path: string, watcher: Types.Watcher): Promise<boolean> {
    checkWatcher(watcher);
    const serverPath = this.settings.chroot.toServer(path);
    const wasWatching = this.watches.removeWatcher(serverPath, watcher);
    // Should this fail, the server only sends events that nobody gets, until the connection ends.
    if (wasWatching && this.clientSession.connection && !this.watches.isWatched(serverPath))
      this.call(this.#requests.watches(Op.removeWatches, path, 'any'), {}).catch(() => undefined);
    return new Promise((resolve) => this.dispatcher.reply(() => resolve(wasWatching)));
  }

  /** Removes all of this client's watches of a type, `any` by default. Their watchers get `removed`. */
  async removeWatches(path: string, options: WatchTypeOptions = {}): Promise<void> {
    checkWaitOptions('removeWatches', options, keys('type'));
    const { type = 'any' } = options;
    const found = await this.call(this.#requests.watches(Op.removeWatches, path, type), options, (status) => {
      if (status === Status.ok) this.watches.removeAll(this.settings.chroot.toServer(path), type);
    });
    if (!found) throw new ZooKeeperError('NO_WATCHER', { path });
  }

  /** Whether the server holds a watch of that type, `any` by default, for this client. */
  async checkWatches(path: string, options: WatchTypeOptions = {}): Promise<boolean> {
    checkWaitOptions('checkWatches', options, keys('type'));
    return this.call(this.#requests.watches(Op.checkWatches, path, options.type ?? 'any'), options);
  }

  #watching(
    path: string,
    watcher: Types.Watcher | undefined,
    kind: WatchKind,
    kindIfMissing?: WatchKind,
    chroot = this.settings.chroot,
  ): Effect | undefined {
    if (watcher === undefined) return undefined;
    checkWatcher(watcher);
    const confirm = this.watches.request(chroot.toServer(path), watcher);
    return (status) =>
      confirm(status === Status.ok ? kind : status === Status.noNode ? kindIfMissing : undefined);
  }
}
