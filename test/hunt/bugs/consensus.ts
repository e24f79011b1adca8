export const CONSENSUS_BUGS = {
  'acknowledge before fsync': {
    only: '^raft',
    edits: [
      ['protocols/raft/follower.ts', 'Math.min(this.#matched, this.log.durableIndex)', 'this.#matched'],
    ],
  },
  "commit an old term's entry by counting": {
    only: '^raft',
    edits: [
      [
        'lib/consensus/leader/base-leader.ts',
        'index < this.#firstIndex || index <= this.applier.committed',
        'index <= this.applier.committed',
      ],
    ],
  },
  'forget the vote': {
    only: '^raft',
    edits: [['protocols/raft/raft-state.ts', 'vote: this.#promisedTo ?? null', 'vote: null']],
  },
  'send a vote before it is on disk': {
    only: '^raft',
    edits: [
      [
        'lib/consensus/log/hard-state.ts',
        'if (this.isDurable && this.#waiting.length === 0) action();',
        'if (this.#waiting.length === 0) action();',
      ],
    ],
  },
  'vote for a candidate with an older log': {
    only: '^raft',
    edits: [['protocols/raft/election.ts', 'const isUpToDate = lead >= 0 && ', 'const isUpToDate = ']],
  },
  "take the leader's commit index for entries that may not be its own": {
    only: '^raft',
    edits: [
      [
        'protocols/raft/follower.ts',
        'Math.min(header.commit, this.#matched)',
        'Math.min(header.commit, this.log.last.index)',
      ],
    ],
  },
  'take half of the voters for a majority': {
    only: '^(raft|zab), [246]',
    edits: [['lib/consensus/voters/configuration.ts', 'Math.floor(count / 2) + 1', 'Math.ceil(count / 2)']],
  },
  'let a wiped disk vote': {
    only: '^(raft|zab), 3',
    edits: [
      [
        'lib/consensus/cluster/election-rules.ts',
        "if (vote?.disk !== disk) return 'missing';",
        "if (!vote) return 'missing';",
      ],
    ],
  },
  'let a log that may be short vote': {
    only: '^(raft|zab), 3.*(journal|blocks)',
    edits: [
      ['lib/storage/log/log-recovery.ts', 'layout.mayBeShort ||= !isWhole;', ''],
      ['lib/consensus/log/acknowledgements.ts', 'last.index < index ? index : undefined', 'undefined'],
    ],
  },
  'found a cluster with a majority': {
    only: '^disasters on (raft|zab).*wipe',
    edits: [
      ['lib/consensus/cluster/bootstrap.ts', 'doubts.length > 0 && !this.isFoundingForced', 'false'],
      ['lib/consensus/cluster/bootstrap.ts', '(unanswered && !this.isFoundingForced)', 'false'],
    ],
  },
  'let two clusters go on serving': {
    only: '^disasters.*(hide|forceByMistake)',
    edits: [['lib/consensus/cluster/rivals.ts', 'if (ours.hasLeader)', 'if (false)']],
  },
  'follow a leader that lacks committed entries': {
    only: '^disasters.*rollBack',
    edits: [
      ['lib/consensus/log/log-integrity.ts', 'this.log.differsAt(localCommitIndex, termStarts)', 'false'],
    ],
  },
  'believe one clock': {
    only: '^disasters.*wildClock',
    edits: [
      ['lib/consensus/log/leader-clock.ts', 'times[majority - 1] ?? -Infinity', 'times[0] ?? -Infinity'],
      [
        'lib/consensus/log/leader-clock.ts',
        'this.#wallTimes(voters)[majority - 1]',
        'this.#wallTimes(voters)[0]',
      ],
    ],
  },
  'reset with no wait': {
    only: '^disasters on elastic.*crash',
    edits: [
      [
        'protocols/primary/bootstrap-coordinator.ts',
        'resets && Math.min(lastedMs, leaderlessMs) >= resetAfterMs',
        'resets',
      ],
    ],
  },
  'recover from the oldest member, and not from the best log': {
    only: '^churn',
    edits: [['protocols/primary/survivors.ts', 'comparePositions(a.lastInCluster, b.lastInCluster) ||', '']],
  },
  'commit before the holder of a shared directory has synced': {
    only: '^workers',
    edits: [
      ['lib/consensus/leader/base-leader.ts', 'return this.log.durableIndex;', 'return this.log.last.index;'],
    ],
  },
  'apply the log again after a takeover': {
    only: '^workers',
    edits: [['lib/consensus/log/applier.ts', '    this.applied = applied;\n', '']],
  },
  'store the epoch before the history': {
    only: '^zab',
    edits: [
      [
        'protocols/zab/follower-stream.ts',
        "this.#phase === 'storing history' && durableIndex >= this.#historyEnd",
        "this.#phase === 'storing history'",
      ],
      ['protocols/zab/epochs.ts', 'Math.min(this.#current, this.log.last.term)', 'this.#current'],
    ],
  },
  'elect the highest server id, whatever its history': {
    only: '^zab',
    edits: [
      ['protocols/zab/messages.ts', 'a.epoch - b.epoch || compareZxids(a.zxid, b.zxid)', 'a.epoch - b.epoch'],
      // These two keep it from winning as soon as any voter knows of a commit that it lacks.
      ['lib/consensus/cluster/election-rules.ts', ' && !commitMark.isAheadOfLog', ''],
      [
        'lib/consensus/cluster/election-rules.ts',
        'comparePositions(vote.committed, this.log.last) > 0',
        'false',
      ],
    ],
  },
  'read without confirming leadership': {
    only: '^(raft|zab).*(journal|blocks)',
    edits: [
      [
        'lib/consensus/leader/base-leader.ts',
        'this.tracker.quorumValue(this.#cluster.quorumVoters, latest, ({ round }) => round)',
        'latest',
      ],
    ],
  },
  'read before an entry of the new term has committed': {
    only: '^(raft|zab).*(journal|blocks)',
    edits: [
      [
        'lib/consensus/leader/base-leader.ts',
        'applier.committed < this.#firstIndex || !this.#reads',
        '!this.#reads',
      ],
    ],
  },
  'pile up resends for a follower that is behind': {
    only: '^raft',
    edits: [
      [
        'protocols/raft/replicator.ts',
        'return this.progress.reported < this.log.last.index;',
        'const { progress, peers, log } = this; for (let copy = 0; progress.reported < log.last.index && copy < 500; copy++) peers.find(progress.name) && progress.next > log.base.index && this.#sendAppend(peers.find(progress.name), []); return false;',
      ],
    ],
  },
};
