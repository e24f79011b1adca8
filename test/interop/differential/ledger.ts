import { EventType, Status, WatcherType } from '../../../lib/zookeeper/protocol/codes.js';
import { parentOf } from '../../../lib/zookeeper/protocol/paths.js';
import { OPEN_ACL } from '../../../lib/zookeeper/protocol/records.js';
import { storedAcl } from './identities.js';

/* What Apache's answers have shown so far. It steers the next request, and predicts no answer by itself. */

const LISTS = ['data', 'exist', 'child', 'persistent', 'recursive'];

const LISTS_BY_TYPE = {
  [WatcherType.children]: ['child'],
  [WatcherType.data]: ['data', 'exist'],
  [WatcherType.any]: LISTS,
  [WatcherType.persistent]: ['persistent'],
  [WatcherType.recursive]: ['recursive'],
};

const USED_UP_BY = {
  [EventType.created]: ['data', 'exist'],
  [EventType.dataChanged]: ['data', 'exist'],
  [EventType.deleted]: ['data', 'exist', 'child'],
  [EventType.childrenChanged]: ['child'],
};

export class ClientLedger {
  credentials = [];
  /** Sets of paths, by the names of the lists in a setWatches2. */
  watches = Object.fromEntries(LISTS.map((list) => [list, new Set()]));

  constructor(session) {
    this.session = session;
  }

  holds({ path, type }) {
    return LISTS_BY_TYPE[type].some((list) => this.watches[list].has(path));
  }

  noteReply(request, { status }) {
    const { op, path, watch } = request;
    if (op === 'exists' && watch && status === Status.noNode) this.watches.exist.add(path);
    if (status !== Status.ok) return;
    if (watch) this.watches[op.startsWith('getChildren') ? 'child' : 'data'].add(path);
    if (op === 'addWatch') this.watches[request.mode ? 'recursive' : 'persistent'].add(path);
    if (op === 'removeWatches')
      for (const list of LISTS_BY_TYPE[request.type]) this.watches[list].delete(path);
    if (op === 'auth' && request.scheme === 'digest') this.credentials.push(request.credential);
    if (op.startsWith('setWatches'))
      for (const list of LISTS) for (const each of request[list] ?? []) this.watches[list].add(each);
  }

  noteEvent({ type, path }) {
    for (const list of USED_UP_BY[type]) this.watches[list].delete(path);
  }
}

export class TreeLedger {
  nodes = new Map([['/', { acl: OPEN_ACL }]]);

  /** Returns the changes that a write made, each as its event with the ACL that guards it. */
  noteReply(client, credentials, request, reply) {
    if (reply.status !== Status.ok) return [];
    const { op, path } = request;
    const changes = (type, changed) => [
      { type, path: changed, acl: this.nodes.get(changed).acl },
      {
        type: EventType.childrenChanged,
        path: parentOf(changed),
        acl: this.nodes.get(parentOf(changed)).acl,
      },
    ];
    const remove = (removed) => {
      const made = changes(EventType.deleted, removed);
      this.nodes.delete(removed);
      return made;
    };

    if (op === 'multi' && reply.results.every((result) => result.op !== 'error')) {
      return request.ops.flatMap((each, place) =>
        this.noteReply(client, credentials, each, { status: Status.ok, ...reply.results[place] }),
      );
    }
    if (op.startsWith('create')) {
      const owner = [1, 3].includes(request.flags) ? client : undefined;
      this.nodes.set(reply.path, { acl: storedAcl(request.acl, credentials), owner });
      return changes(EventType.created, reply.path);
    }
    if (op === 'closeSession')
      return [...this.nodes].filter(([, { owner }]) => owner === client).flatMap(([owned]) => remove(owned));
    if (op === 'delete') return remove(path);
    if (op === 'setData') return changes(EventType.dataChanged, path).slice(0, 1);
    if (op === 'setAcl') this.nodes.get(path).acl = storedAcl(request.acl, credentials);
    return [];
  }
}
