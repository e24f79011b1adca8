import { EventType } from '../protocol/codes.js';
import { parentOf } from '../protocol/paths.js';
import type { Acl } from '../protocol/records.js';
import type { Tree } from '../state/tree.js';
import type { Znode } from '../state/znode.js';

/** Bits. One connection may hold several kinds of watch on one path, and still hears of each change once. */
export const Watch = { data: 1, children: 2, persistent: 4, recursive: 8, any: 15 } as const;

const ONE_SHOT = Watch.data | Watch.children;

const TRIGGERED_BY: Readonly<Record<EventType, number>> = {
  [EventType.created]: Watch.data | Watch.persistent | Watch.recursive,
  [EventType.dataChanged]: Watch.data | Watch.persistent | Watch.recursive,
  [EventType.deleted]: Watch.any,
  [EventType.childrenChanged]: Watch.children | Watch.persistent,
};

/** What a watched path costs beside its text, roughly. */
const WATCH_BYTES = 320;

export interface Watcher {
  notify(type: EventType, path: string, acl: Acl, zxid: bigint): void;
}

/** By path: all that tells what has happened to a watched node since. */
export type WatchedNodes = ReadonlyMap<string, Pick<Znode, 'czxid' | 'mzxid' | 'pzxid' | 'acl'>>;

/** The watches of one server. They belong to its connections, and are never replicated. */
export class WatchManager {
  readonly byPath = new Map<string, Map<Watcher, number>>();
  readonly byWatcher = new Map<Watcher, { readonly paths: Set<string>; bytes: number }>();
  count = 0;
  #recursive = 0;

  constructor(private readonly lastZxid: () => bigint) {}

  add(watcher: Watcher, path: string, kind: number): void {
    this.#set(watcher, path, this.kindsOf(watcher, path) | kind);
  }

  kindsOf(watcher: Watcher, path: string): number {
    return this.byPath.get(path)?.get(watcher) ?? 0;
  }

  remove(watcher: Watcher, path: string, kinds: number): void {
    this.#set(watcher, path, this.kindsOf(watcher, path) & ~kinds);
  }

  removeAll(watcher: Watcher): void {
    for (const path of this.byWatcher.get(watcher)?.paths ?? []) this.#set(watcher, path, 0);
  }

  readonly trigger = (type: EventType, path: string, acl: Acl): void => {
    if (this.count === 0) return;
    const zxid = this.lastZxid();
    const triggered = TRIGGERED_BY[type];
    const told = this.#recursive > 0 && triggered & Watch.recursive ? this.#watchersAbove(path) : undefined;
    for (const watcher of told ?? []) watcher.notify(type, path, acl, zxid);
    for (const [watcher, kinds] of this.byPath.get(path) ?? []) {
      if (kinds & triggered & ONE_SHOT) this.#set(watcher, path, kinds & ~(triggered & ONE_SHOT));
      if (kinds & triggered && !told?.has(watcher)) watcher.notify(type, path, acl, zxid);
    }
  };

  /** It holds no node's data, so the tree can be freed. */
  watchedIn(tree: Tree): WatchedNodes {
    return new Map(
      Array.from(this.#watchedNodes(tree), ({ path, czxid, mzxid, pzxid, acl }) => [
        path,
        { czxid, mzxid, pzxid, acl },
      ]),
    );
  }

  /** A snapshot has skipped the changes between these states, so this fires for their net effect. */
  triggerDifferences(before: WatchedNodes, after: Tree): void {
    const paths = new Set(this.byPath.keys());
    for (const path of before.keys()) if (!after.nodes.has(path)) paths.add(path);
    for (const { path, mzxid } of this.#watchedNodes(after))
      if (before.get(path)?.mzxid !== mzxid) paths.add(path);
    const parentsFirst = [...paths]
      .sort()
      .map((path) => ({ path, old: before.get(path), node: after.nodes.get(path) }));
    for (const { path, old, node } of parentsFirst.toReversed())
      if (old && old.czxid !== node?.czxid) this.trigger(EventType.deleted, path, old.acl);
    for (const { path, old, node } of parentsFirst) {
      if (!node) continue;
      const same = old?.czxid === node.czxid ? old : undefined;
      if (same?.mzxid !== node.mzxid)
        this.trigger(same ? EventType.dataChanged : EventType.created, path, node.acl);
      if (node.pzxid !== (same?.pzxid ?? node.czxid)) this.trigger(EventType.childrenChanged, path, node.acl);
    }
  }

  *#watchedNodes(tree: Tree): Iterable<Znode> {
    for (const [path, watchers] of this.byPath) {
      const node = tree.nodes.get(path);
      if ([...watchers.values()].some((kinds) => kinds & Watch.recursive)) yield* tree.subtree(path);
      else if (node) yield node;
    }
  }

  #watchersAbove(path: string): Set<Watcher> {
    const found = new Set<Watcher>();
    for (let above = path; above !== '/';) {
      above = parentOf(above);
      for (const [watcher, kinds] of this.byPath.get(above) ?? [])
        if (kinds & Watch.recursive) found.add(watcher);
    }
    return found;
  }

  #set(watcher: Watcher, path: string, kinds: number): void {
    const previous = this.kindsOf(watcher, path);
    if (kinds === previous) return;
    const watchers = this.byPath.get(path) ?? new Map<Watcher, number>();
    const own = this.byWatcher.get(watcher) ?? { paths: new Set(), bytes: 0 };
    const added = Math.sign(kinds) - Math.sign(previous);
    this.count += added;
    own.bytes += added * (path.length + WATCH_BYTES);
    this.#recursive += Math.sign(kinds & Watch.recursive) - Math.sign(previous & Watch.recursive);
    if (kinds !== 0) {
      this.byPath.set(path, watchers.set(watcher, kinds));
      own.paths.add(path);
      this.byWatcher.set(watcher, own);
      return;
    }
    if (watchers.delete(watcher) && watchers.size === 0) this.byPath.delete(path);
    if (own.paths.delete(path) && own.paths.size === 0) this.byWatcher.delete(watcher);
  }
}
