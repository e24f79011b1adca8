import { expect } from 'chai';
import { RaftState } from '../../../lib/index.js';

/** A record whose writes become durable when the test says so. */
function fakeBallot(stored = undefined) {
  const pending = [];
  let latest = stored;
  return {
    read: () => latest,
    write(value, durable) {
      latest = value;
      pending.push(() => ((stored = value), durable()));
    },
    syncOne: () => pending.shift()(),
    afterCrash: () => fakeBallot(stored),
    writes: () => pending.length,
  };
}

describe('RaftState', () => {
  let hardState, leaders, state;
  const summary = () => [state.currentTerm(), state.leader(), state.votedFor()];

  beforeEach(() => {
    hardState = fakeBallot();
    leaders = [];
    state = new RaftState(hardState, (leader) => leaders.push(leader));
  });

  function inTermFive() {
    state.tryAdvanceTermAndLeader(5, 'A');
    state.setVotedFor('B');
  }

  it('starts at term 0 with no leader or vote', () => {
    expect(summary()).to.eql([0, undefined, undefined]);
    expect(String(state)).to.equal('term=0 leader=none votedFor=none');
  });

  it('clears leader and vote for an election', () => {
    inTermFive();
    expect(String(state)).to.equal('term=5 leader=A votedFor=B');
    expect(state.advanceTermForElection()).to.equal(6);
    expect(summary()).to.eql([6, undefined, undefined]);
  });

  for (const [term, leader, order, expected] of [
    [4, undefined, -1, [5, 'A', 'B']],
    [4, 'C', -1, [5, 'A', 'B']],
    [5, undefined, 0, [5, 'A', 'B']],
    [5, 'A', 0, [5, 'A', 'B']],
    [6, undefined, 1, [6, undefined, undefined]],
    [6, 'C', 1, [6, 'C', undefined]],
  ]) {
    it(`answers ${order} to term ${term} with leader ${leader}`, () => {
      inTermFive();
      expect(leader ? state.tryAdvanceTermAndLeader(term, leader) : state.tryAdvanceTerm(term)).to.equal(
        order,
      );
      expect(summary()).to.eql(expected);
    });
  }

  it('learns the leader of the current term', () => {
    state.tryAdvanceTerm(5);
    expect(state.tryAdvanceTermAndLeader(5, 'A')).to.equal(0);
    expect(state.leader()).to.equal('A');
  });

  it('throws on going from one member to another, and changes nothing', () => {
    inTermFive();
    expect(() => state.setLeader('C')).to.throw('C cannot lead term 5');
    expect(() => state.tryAdvanceTermAndLeader(5, 'C')).to.throw('C cannot lead term 5');
    expect(() => state.setVotedFor('C')).to.throw('having voted for B');
    expect(summary()).to.eql([5, 'A', 'B']);
  });

  it('gives no second vote after the first was cleared, even across a restart', () => {
    inTermFive();
    state.setVotedFor(null);
    expect(state.votedFor()).to.be.undefined;
    expect(() => state.setVotedFor('C')).to.throw();
    while (hardState.writes() > 0) hardState.syncOne();
    expect(() => new RaftState(hardState.afterCrash()).setVotedFor('C')).to.throw();
    state.setVotedFor('B');
    expect(state.votedFor()).to.equal('B');
  });

  it('reports each change of leader once', () => {
    inTermFive();
    state.setLeader('A');
    state.tryAdvanceTermAndLeader(6, 'C');
    state.setLeader(undefined);
    state.tryAdvanceTerm(7);
    expect(leaders).to.eql(['A', 'C', undefined]);
  });

  it('reads term and vote back from storage', () => {
    const other = new RaftState(hardState);
    inTermFive();
    other.reload();
    expect([other.currentTerm(), other.leader(), other.votedFor()]).to.eql([5, undefined, 'B']);
  });

  it('holds actions back, in order, until the term and vote behind them are durable', () => {
    const done = [];
    state.whenDurable(() => done.push('at once'));
    state.tryAdvanceTerm(1);
    state.whenDurable(() => done.push('term'));
    state.setVotedFor('A');
    state.whenDurable(() => done.push('vote'));
    expect(done).to.eql(['at once']);
    hardState.syncOne();
    expect(done).to.eql(['at once', 'term']);
    hardState.syncOne();
    expect(done).to.eql(['at once', 'term', 'vote']);
  });
});
