import { EventType, Op, Xid, type WatcherType } from '../protocol/codes.js';
import { parentOf } from '../protocol/paths.js';
import type { Chroot } from './chroot.js';
import type { EventDispatcher } from './event-dispatcher.js';
import type { Request } from './requests.js';
import type { Watcher, WatchEvent } from './types.js';

/** In the order of the lists of `setWatches2`. `absence` is what `exists` sets on a missing node. */
const KINDS = ['data', 'absence', 'children', 'persistent', 'recursive'] as const;
const LASTING_KINDS = ['persistent', 'recursive'] as const;
export type WatchKind = (typeof KINDS)[number];

const CHANGES = new Map<number, { type: WatchEvent['type']; ends: readonly WatchKind[] }>([
  [EventType.created, { type: 'created', ends: ['data', 'absence'] }],
  [EventType.dataChanged, { type: 'dataChanged', ends: ['data', 'absence'] }],
  [EventType.deleted, { type: 'deleted', ends: ['data', 'absence', 'children'] }],
  [EventType.childrenChanged, { type: 'childrenChanged', ends: ['children'] }],
]);

const RESTORE_BATCH_BYTES = 128 * 1024;
/** The xid, the opcode, the zxid and five counts. */
const RESTORE_HEADER_BYTES = 36;

/** Calls bound replies and one-shot events. This bounds the events of persistent watches. */
export const MAX_BACKLOG = 100_000;

/** Sets of things by path. It holds no empty set. */
class ByPath<T> extends Map<string, Set<T>> {
  add(path: string, item: T): void {
    this.set(path, (this.get(path) ?? new Set<T>()).add(item));
  }

  remove(path: string, item: T): boolean {
    const items = this.get(path);
    if (!items?.delete(item)) return false;
    if (items.size === 0) this.delete(path);
    return true;
  }
}

/** Who watches what, by the server's paths. */
export class Watches {
  readonly #active = Object.fromEntries(KINDS.map((kind) => [kind, new ByPath<Watcher>()])) as Record<
    WatchKind,
    ByPath<Watcher>
  >;
  /** Asked for, and not yet confirmed. An event that comes before the reply is not for these. */
  readonly #requested = new ByPath<{ readonly watcher: Watcher }>();
  /** Watchers whose `eventsMissed` is still on its way, which covers whatever else they miss until then. */
  readonly #behind = new ByPath<Watcher>();

  constructor(
    private readonly chroot: Chroot,
    private readonly dispatcher: EventDispatcher,
  ) {}

  /** Returns what to call when the request ends, with the kind of watch that it has set, if any. */
  request(path: string, watcher: Watcher): (kind: WatchKind | undefined) => void {
    const request = { watcher };
    this.#requested.add(path, request);
    return (kind) => {
      if (this.#requested.remove(path, request) && kind) this.#active[kind].add(path, watcher);
    };
  }

  isWatched(path: string): boolean {
    return this.#requested.has(path) || KINDS.some((kind) => this.#active[kind].has(path));
  }

  trigger(eventType: number, path: string): void {
    const change = CHANGES.get(eventType);
    if (!change) return;
    const watchers = this.#take(path, change.ends);
    const isBehind = this.dispatcher.backlog >= MAX_BACKLOG;
    const include = (kind: WatchKind, root: string): void => {
      for (const watcher of this.#active[kind].get(root) ?? []) {
        if (isBehind) this.#notifyMissed(watcher, root);
        else watchers.add(watcher);
      }
    };
    include('persistent', path);
    if (change.type !== 'childrenChanged' && this.#active.recursive.size > 0) {
      for (let root = path; root.length > 1; root = parentOf(root)) include('recursive', root);
      include('recursive', '/');
    }
    this.#notify(watchers, change.type, path);
  }

  /** Returns whether it was watching. */
  removeWatcher(path: string, watcher: Watcher): boolean {
    const requests = [...(this.#requested.get(path) ?? [])].filter((request) => request.watcher === watcher);
    for (const request of requests) this.#requested.remove(path, request);
    return KINDS.filter((kind) => this.#active[kind].remove(path, watcher)).length + requests.length > 0;
  }

  removeAll(path: string, type: keyof typeof WatcherType): void {
    const kinds = type === 'any' ? KINDS : type === 'data' ? (['data', 'absence'] as const) : [type];
    this.#notify(this.#take(path, kinds), 'removed', path);
  }

  end(): void {
    for (const kind of KINDS) {
      for (const path of this.#active[kind].keys())
        this.#notify(this.#take(path, KINDS), 'sessionEnded', path);
    }
  }

  /** The requests that set every watch on a new connection, and fire those whose node has changed since `zxid`. */
  *restoreRequests(zxid: bigint, maxRequestBytes: number): Generator<Request<undefined>> {
    const limit = Math.min(RESTORE_BATCH_BYTES, maxRequestBytes) - RESTORE_HEADER_BYTES;
    let lists = KINDS.map((): string[] => []);
    let bytes = 0;
    for (const [index, kind] of KINDS.entries()) {
      for (const path of this.#active[kind].keys()) {
        const pathBytes = 4 + Buffer.byteLength(path);
        if (bytes > 0 && bytes + pathBytes > limit) {
          yield setWatchesRequest(zxid, lists);
          [lists, bytes] = [KINDS.map(() => []), 0];
        }
        lists[index]?.push(path);
        bytes += pathBytes;
      }
    }
    if (bytes > 0) yield setWatchesRequest(zxid, lists);
  }

  /** Servers replay nothing for persistent watches. */
  restored(): void {
    for (const kind of LASTING_KINDS) {
      for (const [path, watchers] of this.#active[kind]) {
        for (const watcher of watchers) this.#notifyMissed(watcher, path);
      }
    }
  }

  #take(path: string, kinds: readonly WatchKind[]): Set<Watcher> {
    const watchers = new Set<Watcher>();
    for (const kind of kinds) {
      for (const watcher of this.#active[kind].get(path) ?? []) watchers.add(watcher);
      this.#active[kind].delete(path);
    }
    return watchers;
  }

  #notify(watchers: Iterable<Watcher>, type: WatchEvent['type'], path: string): void {
    const event = { type, path: this.chroot.toClient(path) };
    for (const watcher of watchers) this.dispatcher.event(() => watcher(event));
  }

  #notifyMissed(watcher: Watcher, path: string): void {
    if (this.#behind.get(path)?.has(watcher)) return;
    this.#behind.add(path, watcher);
    this.dispatcher.event(() => {
      this.#behind.remove(path, watcher);
      return watcher({ type: 'eventsMissed', path: this.chroot.toClient(path) });
    });
  }
}

/** Servers before 3.6 know only the first form, which has no persistent watches. */
function setWatchesRequest(zxid: bigint, lists: readonly string[][]): Request<undefined> {
  const oneShotLists = lists.slice(0, -LASTING_KINDS.length);
  const hasLasting = lists.slice(oneShotLists.length).some((list) => list.length > 0);
  return {
    op: hasLasting ? Op.setWatches2 : Op.setWatches,
    xid: Xid.setWatches,
    write(writer) {
      writer.long(zxid);
      for (const list of hasLasting ? lists : oneShotLists) writer.strings(list);
    },
    read: () => undefined,
  };
}
