import { Status, WatcherType } from '../../../lib/zookeeper/protocol/codes.js';
import { mayRead } from './identities.js';
import { SOUND_TIME } from './player.js';

/**
 * Where our server departs on purpose from Apache ZooKeeper 3.8.0. The manual lists each of these.
 *
 * For the random runs, `ask` turns a request into one that has our effect on Apache, and `expect` turns what
 * Apache sent into what we must send, or into null for nothing. Both return undefined where they do not apply.
 * `cases` has what our server gives in those fixed cases in which Apache gives something else.
 */
export const KNOWN_DIFFERENCES = {
  existsNeedsRead: {
    reason:
      'As in 3.9: without READ, exists gives noAuth and sets no watch. 3.8.0 shows the Stat to anybody.',
    ask: (request, { ledger, tree }) => {
      const node = request.op === 'exists' && tree.nodes.get(request.path);
      if (node && !mayRead(node.acl, ledger.credentials)) return { ...request, op: 'getData' };
    },
    expect: (reply, { request }) => {
      if (request.op === 'exists' && reply.op === 'getData') return { ...reply, op: 'exists' };
    },
  },
  eventsNeedRead: {
    reason:
      'As in 3.9: an event is withheld from a connection without READ, and so too one that setWatches finds ' +
      'missed. 3.8.0 leaks the names of nodes.',
    expect: (event, { change, ledger, tree }) => {
      // An event without a change is one that setWatches makes up for.
      const guard = event.op === 'event' && (change ?? tree.nodes.get(event.path));
      if (guard && !mayRead(guard.acl, ledger.credentials)) return null;
    },
  },
  eventsCarryZxid: {
    reason: "As in 3.9: an event's header has the zxid of its cause. 3.8.0 sends -1.",
    expect: (event, { change, reply }) => {
      if (change) return { ...event, zxid: reply.zxid };
    },
  },
  checkWatchesIsPerConnection: {
    reason:
      "As in 3.9: checkWatches looks for the caller's own watch. 3.8.0 takes anybody's for it, and may " +
      'answer -5 for a path with no leading slash.',
    expect: (reply, { request, ledger }) => {
      if (reply.op !== 'checkWatches' || ledger.holds(request)) return undefined;
      const hasThrown = reply.status === Status.marshallingError && !request.path.startsWith('/');
      if (reply.status === Status.ok || hasThrown) return { ...reply, status: Status.noWatcher };
    },
  },
  watchKindsAreSeparate: {
    reason:
      'As in 3.9: one-shot, persistent and recursive watches on one path coexist, and each has its own type in ' +
      'checkWatches and removeWatches. 3.8.0 keeps only the kind that was set last, and lacks types 4 and 5.',
    ask: (request, { ledger }) => {
      if (!['checkWatches', 'removeWatches'].includes(request.op)) return undefined;
      const { persistent, recursive } = ledger.watches;
      const isLasting = persistent.has(request.path) || recursive.has(request.path);
      if (isLasting || request.type > WatcherType.any)
        return {
          ...request,
          type: WatcherType.any,
          path: ledger.holds(request) ? request.path : '/unwatched',
        };
    },
    cases: {
      'three kinds of watch on one path': [
        ...['addWatch 0', 'addWatch 0', 'exists -101', 'event 1 /kinds', 'create 0 "/kinds"'],
        ...['event 1 /kinds/a', 'event 4 /kinds', 'create 0 "/kinds/a"'],
        ...['event 2 /kinds/a', 'event 4 /kinds', 'delete 0', 'event 2 /kinds', 'delete 0', 'open'],
      ],
    },
  },
  create2InMultiHasStat: {
    reason:
      'As in 3.9: a create2 inside a multi is answered with a Stat. 3.8.0 answers it as a plain create.',
    expect: (reply, { request, ledger }) => {
      const lacksStat = ({ op }, place) => op === 'create' && request.ops[place].op === 'create2';
      if (reply.op !== 'multi' || !reply.results?.some(lacksStat)) return undefined;
      const withStat = ({ path }, place) => ({ op: 'create2', path, stat: newStat(request.ops[place]) });
      const newStat = ({ data, flags }) => ({
        ...{ czxid: reply.zxid, mzxid: reply.zxid, pzxid: reply.zxid, ctime: SOUND_TIME, mtime: SOUND_TIME },
        ...{
          version: 0,
          cversion: 0,
          aversion: 0,
          numChildren: 0,
          dataLength: Buffer.byteLength(data ?? ''),
        },
        ephemeralOwner: flags % 2 === 1 ? ledger.session : 'nobody',
      });
      const results = reply.results.map((each, place) =>
        lacksStat(each, place) ? withStat(each, place) : each,
      );
      return { ...reply, results };
    },
  },
  checkOnlyInMulti: {
    reason: 'As in 3.9: check is an unknown opcode outside a multi. 3.8.0 runs it.',
    cases: { 'a check outside a multi': ['check -6', 'closed'] },
  },
  malformedRequestCloses: {
    reason: 'A client that cannot encode a request is not trusted with more. Apache answers -5 and reads on.',
    cases: {
      'a read that is cut short': ['closed'],
      'a write that is cut short': ['closed'],
      'a read inside a multi': ['closed'],
    },
  },
  ttlModeInMultiFailsAlone: {
    reason:
      'A plain create with a TTL mode fails in a multi as it does outside. Apache throws, and answers -5.',
    cases: { 'a TTL mode with no TTL inside a multi': ['multi 0 [error -6]', 'open'] },
  },
  wrongPasswordHarmsNobody: {
    reason:
      "Apache drops a session's connection before it checks the password, so an id is enough to disrupt it.",
    cases: { 'the connection of a session whose password somebody gets wrong': 'open' },
  },
  serversNeverShareAnAddress: {
    reason:
      'Two servers cannot listen on one port. Apache lets a reconfig say so if the address is loopback.',
    cases: { 'a joining server with the ports of another': ['auth 0', 'reconfig -8', 'open'] },
  },
  ipv6InAcls: {
    reason: 'Clients may come over IPv6, so an ip ACL may name such an address. 3.8.0 calls it invalid.',
    cases: { 'an ACL with an IPv6 range': ['create 0 "/ipv6"', 'delete 0', 'open'] },
  },
  repliesAreUtf8: {
    reason: 'Apache encodes each half of a surrogate pair by itself, which is not UTF-8.',
    cases: { 'a sync of a path with an emoji': ['sync 0 "/😀"', 'open'] },
  },
  wordsReportWhatExists: {
    reason:
      "conf, envi, mntr and srvr leave out what describes a JVM or Apache's inner workings (initLimit and syncLimit too), and dump lists " +
      'sessions and connections without the times of their expiry. The cases compare all the rest.',
  },
};
