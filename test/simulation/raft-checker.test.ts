import { expect } from 'chai';
import { RaftChecker } from '../../lib/simulation/index.js';

const message = (sender, to, term, fields, { disk = 'd1', clusterId = 'c', established = true } = {}) => ({
  from: sender,
  recipient: to,
  header: (layer) =>
    layer === 'RAFT' ? { ...fields, from: { term, disk, lineage: { clusterId, established } } } : undefined,
});

const stands = (candidate, term, { round = 0 } = {}) =>
  message(candidate, 'Z', term, { type: 'requestVote', round });

const votes = (voter, candidate, term, { round = 0, granted = true, ...origin } = {}) =>
  message(voter, candidate, term, { type: 'vote', round, granted }, origin);

const heartbeat = (leader, term, commit, origin = {}) =>
  message(leader, 'Z', term, { type: 'heartbeat', round: 0, commit }, origin);

/** `after` is a term and an index, and each batch a term and a count. */
const append = (leader, term, { after, batches = [], commit }) =>
  message(leader, 'Z', term, {
    type: 'append',
    previous: { term: after[0], index: after[1] },
    batches: batches.map(([term, count]) => ({ term, count })),
    commit,
  });

function verify(...packets) {
  let observe;
  const checker = new RaftChecker({ intercept: (interceptor) => (observe = interceptor) });
  for (const packet of packets) observe(packet);
  return checker.verify();
}

describe('RaftChecker', () => {
  describe('on votes', () => {
    it('finds two votes in one term', () => {
      expect(() => verify(votes('C', 'A', 2), votes('C', 'B', 2))).to.throw(
        'C on disk d1 in term 2 voted for A and for B',
      );
    });

    it('counts a candidacy as a vote for oneself', () => {
      expect(() => verify(stands('C', 2), votes('C', 'A', 2))).to.throw('voted for C and for A');
      expect(() => verify(votes('C', 'A', 2), stands('C', 2))).to.throw('voted for A and for C');
    });

    it('finds two votes in a cluster that is still being founded', () => {
      const founding = { established: false };
      expect(() => verify(votes('C', 'A', 1, founding), votes('C', 'B', 1, founding))).to.throw('voted for');
    });

    for (const [what, second] of Object.entries({
      'the same vote again': votes('C', 'A', 2),
      "another member's vote": votes('D', 'B', 2),
      'a vote in the next term': votes('C', 'B', 3),
      'a vote from a new disk': votes('C', 'B', 2, { disk: 'd2' }),
      'a refusal': votes('C', 'B', 2, { granted: false }),
      'a pre-vote': votes('C', 'B', 2, { round: 1 }),
      'a request for pre-votes': stands('C', 2, { round: 1 }),
    })) {
      it(`accepts ${what} after a vote`, () => {
        expect(verify(votes('C', 'A', 2), second)).to.equal(0);
      });
    }
  });

  describe('on leaders', () => {
    it('finds two in one term', () => {
      for (const rival of [heartbeat('B', 2, 0), append('B', 2, { after: [1, 1], commit: 0 })])
        expect(() => verify(heartbeat('A', 2, 0), rival)).to.throw('Term 2 has two leaders: A and B');
    });

    it('counts the terms of each cluster apart', () => {
      const fork = heartbeat('B', 2, 0, { clusterId: 'fork' });
      expect(verify(heartbeat('A', 2, 0), heartbeat('A', 2, 0), fork, heartbeat('C', 3, 0))).to.equal(3);
    });

    it('passes over a founding that is not established, and the messages of other layers', () => {
      const founder = heartbeat('B', 2, 0, { established: false });
      expect(verify(founder, { from: 'C', header: () => undefined }, heartbeat('A', 2, 0))).to.equal(1);
    });
  });

  describe('on commits', () => {
    // A has written 1 to 6 in term 1, and committed up to 4.
    const first = [
      append('A', 1, { after: [0, 0], batches: [[1, 4]], commit: 0 }),
      append('A', 1, { after: [1, 4], batches: [[1, 2]], commit: 4 }),
    ];
    const inherits = append('B', 2, {
      after: [1, 4],
      batches: [
        [1, 2],
        [2, 1],
      ],
      commit: 4,
    });

    it("accepts older entries that are committed by one of the leader's own term", () => {
      expect(verify(...first, inherits, heartbeat('B', 2, 7))).to.equal(2);
    });

    it('finds an older entry that is committed by counting', () => {
      expect(() => verify(...first, inherits, heartbeat('B', 2, 6))).to.throw(
        'The leader of term 2 committed 6, of an older term, by counting',
      );
    });

    it('accepts a leader that replaces only what was not committed', () => {
      const replaces = append('B', 2, { after: [1, 4], batches: [[2, 2]], commit: 4 });
      expect(verify(...first, replaces, heartbeat('B', 2, 6))).to.equal(2);
    });

    it('finds a leader that writes over a committed entry, even one that no message has named', () => {
      const replaces = (index) => append('B', 2, { after: [1, index - 1], batches: [[2, 1]], commit: 0 });
      for (const index of [3, 4])
        expect(() => verify(...first, replaces(index))).to.throw(
          `The leader of term 2 has replaced the committed entry ${index}`,
        );
    });

    it("finds a leader that holds a third term's entry in place of a committed one", () => {
      expect(() => verify(...first, append('C', 3, { after: [2, 4], commit: 0 }))).to.throw(
        'The leader of term 3 has replaced the committed entry 4',
      );
    });

    it('remembers a commit through a term whose leader did not know of it', () => {
      const replaces = append('C', 3, { after: [1, 2], batches: [[3, 1]], commit: 0 });
      expect(() => verify(...first, heartbeat('B', 2, 0), replaces)).to.throw('committed entry 3');
    });

    it('goes by the order of the terms, not of the messages', () => {
      const replaces = append('B', 2, { after: [1, 3], batches: [[2, 1]], commit: 0 });
      expect(() => verify(replaces, ...first)).to.throw('term 2 has replaced the committed entry 4');
    });
  });
});
