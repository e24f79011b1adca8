import { CreateMode, Permission, WatcherType } from '../../../lib/zookeeper/protocol/codes.js';
import { OPEN_ACL } from '../../../lib/zookeeper/protocol/records.js';
import { CREDENTIALS, INVALID_IDS, VALID_IDS } from './identities.js';

const NAMES = ['a', 'b', 'c', 'é 節', '.x', '...'];
const BAD_ENDINGS = [
  '/',
  '//a',
  '/.',
  '/..',
  '/./a',
  '/a\0',
  '/\u0001',
  '/\u007f',
  '/\u009f',
  '/\ue000',
  '/😀',
  '/\ufff0',
];
const BAD_PATHS = ['a', 'a/b', ' /a', '//', '//a', '/./a'];
const DATA = [null, '', 'x', 'some data', 'ünï', 'y'.repeat(5000)];
const UNREADABLE = { ...OPEN_ACL[0], perms: Permission.all - Permission.read };
const MAX_TTL = 2 ** 40 - 1;
const WATCH_KINDS = ['oneShot', 'oneShot', 'persistent', 'recursive'];

/** Draws requests about the subtree at `root`. Most make sense for the tree as it is, and the rest nearly do. */
export class RandomRequests {
  #watchKinds = new Map();

  constructor(random, root, tree) {
    Object.assign(this, { random, root, tree });
  }

  any(client, ledger) {
    const read = (op) => () => this.#read(op, client);
    const aboutPath = (op) => () => ({ op, path: this.#path() });
    return this.#weighted([
      [40, () => this.#write()],
      [5, () => this.#setAcl()],
      [10, () => ({ op: 'multi', ops: this.#several(0, 4, () => this.#multiEntry()) })],
      [3, () => ({ op: 'multiRead', ops: this.#several(0, 4, () => this.#multiReadEntry()) })],
      ...['exists', 'exists', 'getData', 'getChildren', 'getChildren2'].map((op) => [5, read(op)]),
      ...['getAcl', 'getAcl'].map((op) => [2, aboutPath(op)]),
      // A fixed case has the emoji, which Apache garbles in its echo.
      [2, () => ({ op: 'sync', path: this.#path().replace('😀', '') })],
      [2, aboutPath('getAllChildrenNumber')],
      [2, () => ({ op: 'getEphemerals', path: this.random.pick(['/', '', ' ', this.#path(), this.root]) })],
      [7, () => this.#addWatch(client)],
      [6, () => this.#aboutWatches(ledger)],
      [2, () => ({ op: this.random.pick(['ping', 'whoAmI']) })],
    ]);
  }

  auth() {
    const scheme = this.random.chance(0.8) ? 'digest' : 'ip';
    return { op: 'auth', scheme, credential: this.random.pick(CREDENTIALS) };
  }

  /** The watches that the client had, and a few more, so that each list meets nodes in every state. */
  setWatches(client, { watches }) {
    const lists = Object.fromEntries(Object.entries(watches).map(([list, paths]) => [list, [...paths]]));
    for (const path of this.#several(0, 6, () => this.#goodPath())) {
      if (this.#watchKind(client, path) === 'oneShot' && !Object.values(lists).flat().includes(path))
        lists[this.random.pick(['data', 'exist', 'child'])].push(path);
    }
    const { data, exist, child } = lists;
    return this.random.chance(0.5)
      ? { op: 'setWatches2', ...lists }
      : { op: 'setWatches', data, exist, child };
  }

  #write() {
    return this.#weighted([
      // A small tree, so that clients keep meeting on the same nodes.
      [50 / this.tree.nodes.size, () => this.#create()],
      [
        3,
        () => ({ op: 'setData', path: this.#path(), data: this.random.pick(DATA), version: this.#version() }),
      ],
      [4, () => ({ op: 'delete', path: this.#path(false), version: this.#version() })],
    ]);
  }

  #multiEntry() {
    return this.random.chance(0.2)
      ? { op: 'check', path: this.#path(), version: this.#version() }
      : this.#write();
  }

  #multiReadEntry() {
    return { op: this.random.pick(['getData', 'getChildren']), path: this.#path() };
  }

  #create() {
    const { random } = this;
    const path = random.chance(0.8) ? this.#newPath() : this.#path(false);
    const node = { path, data: random.pick(DATA), acl: random.chance(0.55) ? OPEN_ACL : this.#acl() };
    const plain = () => random.pick(['create', 'create2']);
    const timed = () => random.pick([CreateMode.ttl, CreateMode.ttlSequential]);
    const mode = this.#weighted([
      [16, () => ({ op: plain(), flags: random.pick([0, 0, 0, 1, 1, 2, 3]) })],
      [2, () => ({ op: 'createContainer', flags: CreateMode.container })],
      [2, () => ({ op: 'createTtl', flags: timed(), ttl: random.pick([3_600_000, MAX_TTL]) })],
      [1, () => ({ op: 'createTtl', flags: timed(), ttl: random.pick([0, -1, MAX_TTL + 1]) })],
      [1, () => ({ op: 'createTtl', flags: random.integer(0, 4), ttl: 3_600_000 })],
      [1, () => ({ op: plain(), flags: CreateMode.container })],
      [1, () => ({ op: plain(), flags: random.pick([-1, 7, 256]) })],
    ]);
    return { ...mode, ...node };
  }

  #setAcl() {
    // Everybody must be able to go on working under the root.
    const acl = this.random.chance(0.3) ? OPEN_ACL : this.#acl();
    return { op: 'setAcl', path: this.#path(false), acl, version: this.#version() };
  }

  #acl() {
    const { random } = this;
    if (random.chance(0.05)) return random.pick([null, []]);
    if (random.chance(0.3)) return [UNREADABLE, { perms: Permission.all, ...random.pick(VALID_IDS) }];
    const entries = this.#several(1, 3, () => ({
      perms: random.chance(0.4) ? Permission.all : random.integer(0, 63),
      ...random.pick(random.chance(0.9) ? VALID_IDS : INVALID_IDS),
    }));
    return random.chance(0.1) ? [...entries, entries[0]] : entries;
  }

  #read(op, client) {
    const path = op === 'exists' && this.random.chance(0.3) ? this.#newPath() : this.#path();
    return { op, path, watch: this.random.chance(0.7) && this.#watchKind(client, path) === 'oneShot' };
  }

  #addWatch(client) {
    const path = this.random.chance(0.4) ? this.root : this.#goodPath();
    const kind = this.#watchKind(client, path);
    if (kind === 'oneShot') return { op: 'getChildren', path, watch: true };
    return { op: 'addWatch', path, mode: Number(kind === 'recursive') };
  }

  #aboutWatches({ watches }) {
    const { random } = this;
    const watched = Object.values(watches).flatMap((paths) => [...paths]);
    const path = watched.length > 0 && random.chance(0.7) ? random.pick(watched) : this.#path();
    return {
      op: random.pick(['checkWatches', 'removeWatches']),
      path,
      type: random.pick(Object.values(WatcherType)),
    };
  }

  /** Apache 3.8 keeps one kind of watch for a connection and a path, so a client sticks to one. */
  #watchKind(client, path) {
    if (path === this.root && client % 2 === 0) return 'recursive';
    const key = `${client} ${path}`;
    if (!this.#watchKinds.has(key)) this.#watchKinds.set(key, this.random.pick(WATCH_KINDS));
    return this.#watchKinds.get(key);
  }

  #version() {
    return this.random.pick([-1, -1, -1, -1, -1, -1, 0, 0, 0, 1, 2, -2]);
  }

  #path(mayBeRoot = true) {
    const path = this.#weighted([
      [30, () => this.#goodPath()],
      [2, () => this.#knownPath() + this.random.pick(BAD_ENDINGS)],
      [1, () => `${this.root}/missing/a`],
      [0.5, () => this.random.pick(BAD_PATHS)],
    ]);
    return path === this.root && !mayBeRoot ? this.#newPath() : path;
  }

  #goodPath() {
    return this.random.chance(0.9) ? this.#knownPath() : this.#newPath();
  }

  #knownPath() {
    return this.random.pick([...this.tree.nodes.keys()].filter((path) => path !== '/'));
  }

  #newPath() {
    const parent = this.random.chance(0.3) ? this.root : this.#knownPath();
    return `${parent}/${this.random.pick(NAMES)}`;
  }

  #several(least, most, draw) {
    return Array.from({ length: this.random.integer(least, most) }, draw);
  }

  #weighted(choices) {
    let rest = this.random.fraction() * choices.reduce((sum, [weight]) => sum + weight, 0);
    return choices.find(([weight]) => (rest -= weight) < 0)[1]();
  }
}
