import { expect } from 'chai';
import { proposalOf } from '../../../protocols/replica/state/entries.js';
import { SessionExpiry } from '../../../protocols/replica/leader/session-expiry.js';
import { Session, Sessions } from '../../../protocols/replica/state/sessions.js';

const [APPLIED, COMMITTED] = [10, 1000];
const settingsOf = (nonce) => ({ nonce, member: nonce, timeoutMs: 10_000, retentionMs: 0 });
const register = (nonce) => ({ type: 'register', settings: settingsOf(nonce), machines: [] });
const end = (session) => ({ type: 'end', session });

/** A new leader that has applied session 5, with nonce "a", and has these entries to apply from index 11 on. */
function newLeader(headers) {
  const sessions = new Sessions();
  sessions.add(new Session(5, settingsOf('a')));
  const log = {
    committed: COMMITTED,
    batches: headers.map((header, place) => ({ ...proposalOf(header), index: APPLIED + 1 + place })),
  };
  const consensus = {
    confirmRead: (confirmed) => confirmed(log.committed),
    status: () => ({ appliedIndex: APPLIED }),
    unappliedBatches: () => log.batches,
    propose: () => true,
  };
  const expiry = new SessionExpiry({ now: () => 0 }, consensus as never, () => sessions);
  function indexFor(nonce) {
    let given;
    expiry.renew(nonce, (index) => (given = index));
    return given;
  }
  return { expiry, sessions, log, indexFor };
}

describe('how far a member must apply before a renewal counts', () => {
  for (const [when, headers, nonce, index] of [
    ['only another session ends in the backlog', [register('b'), end(11)], 'a', 5],
    ['its session begins in the backlog', [register('b')], 'b', 11],
    ['its registration is repeated', [register('a')], 'a', 5],
    ['its session ends in the backlog', [register('a'), end(5)], 'a', COMMITTED],
    ['its session begins and ends in the backlog', [register('b'), end(11)], 'b', COMMITTED],
    ['its session ended before the backlog', [], 'gone', COMMITTED],
    ['a late registration opens a second session', [end(5), register('a'), end(5)], 'a', 12],
  ])
    it(`is index ${index} when ${when}`, () => expect(newLeader(headers).indexFor(nonce)).to.equal(index));

  it('is the whole log while a snapshot hides part of it', () => {
    const { log, indexFor } = newLeader([]);
    log.batches = undefined;
    expect(indexFor('a')).to.equal(COMMITTED);
    log.batches = [];
    expect(indexFor('a')).to.equal(5);
  });

  it('is past an end that this leader has proposed, applied and forgotten', () => {
    const { expiry, sessions, log, indexFor } = newLeader([]);
    expect(indexFor('a')).to.equal(5);
    expiry.end(sessions.get(5));
    expect(indexFor('a')).to.be.undefined;
    sessions.end(5);
    for (let id = 100; id < 200; id++) expiry.end(new Session(id, settingsOf(`other ${id}`)));
    log.committed = 2000;
    expiry.tick();
    expect(indexFor('a')).to.equal(2000);
  });
});

describe('the renewals of many sessions', () => {
  function leaderOf(count, timeoutMs) {
    const sessions = new Sessions();
    for (let id = 1; id <= count; id++) sessions.add(new Session(id, { ...settingsOf(`s${id}`), timeoutMs }));
    const consensus = {
      confirmRead: (confirmed) => confirmed(COMMITTED),
      status: () => ({ appliedIndex: COMMITTED }),
      unappliedBatches: () => [],
    };
    const expiry = new SessionExpiry({ now: () => 0 }, consensus as never, () => sessions);
    expiry.tick();
    const renewed = [];
    for (const keepalive of ['first', 'second']) expiry.renew('s1', () => renewed.push(keepalive));
    return { expiry, renewed };
  }

  it("wait for the next tick, except for a session's first", () => {
    const { expiry, renewed } = leaderOf(11, 10_000);
    expect(renewed).to.eql(['first']);
    expiry.tick();
    expect(renewed).to.eql(['first', 'second']);
  });

  it('do not wait if the sessions are few, or their timeout is short', () => {
    for (const { renewed } of [leaderOf(10, 10_000), leaderOf(11, 2000)])
      expect(renewed).to.eql(['first', 'second']);
  });
});
