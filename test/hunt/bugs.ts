/*
 * Classic bugs, as edits to the source: `[file, text, replacement]`. `only` picks the seeds that can show one. Where
 * the source guards against a bug twice, both guards go.
 */
export const BUGS = {
  'acknowledge before fsync': {
    only: '^raft',
    edits: [
      [
        'protocols/raft/follower.ts',
        'Math.min(this.#matched, this.raft.history.log.durableIndex)',
        'this.#matched',
      ],
    ],
  },
  'do not wait for the sync of the log': {
    only: '^(raft|zab)',
    edits: [
      [
        'lib/storage/segments.ts',
        'zeros]);\n    await file.sync();\n',
        'zeros]);\n    void file.sync().catch(() => undefined);\n',
      ],
    ],
  },
  "commit an old term's entry by counting": {
    only: '^raft',
    edits: [
      [
        'lib/consensus/office.ts',
        'if (index >= this.#firstIndex) applier.commit(index);',
        'applier.commit(index);',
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
        'lib/consensus/ballot-writer.ts',
        'if (this.isDurable && this.#waiting.length === 0) action();',
        'if (this.#waiting.length === 0) action();',
      ],
    ],
  },
  'vote for a candidate with an older log': {
    only: '^raft',
    edits: [['protocols/raft/election.ts', 'const isFit = lead >= 0 && ', 'const isFit = ']],
  },
  "take the leader's commit index for entries that may not be its own": {
    only: '^raft',
    edits: [
      [
        'protocols/raft/follower.ts',
        'Math.min(header.commit, this.#matched)',
        'Math.min(header.commit, raft.history.log.last.index)',
      ],
    ],
  },
  'take half of the voters for a majority': {
    only: '^(raft|zab), [246]',
    edits: [['lib/consensus/voters.ts', 'Math.floor(count / 2) + 1', 'Math.ceil(count / 2)']],
  },
  'let a wiped disk vote': {
    only: '^(raft|zab), 3',
    edits: [
      [
        'lib/consensus/franchise.ts',
        'if (support?.disk !== disk) return false;',
        'if (!support) return false;',
      ],
    ],
  },
  'let a log that may be short vote': {
    only: '^(raft|zab), 3.*(journal|blocks)',
    edits: [
      ['lib/storage/log-recovery.ts', 'layout.mayBeShort ||= !isWhole;', ''],
      ['lib/consensus/acknowledgements.ts', 'last.index < index ? index : undefined', 'undefined'],
    ],
  },
  'found a cluster with a majority': {
    only: '^disasters on (raft|zab).*wipe',
    edits: [
      ['lib/consensus/bootstrap.ts', 'doubts.length > 0 && !this.isWaived', 'false'],
      ['lib/consensus/bootstrap.ts', ' || (unanswered && !this.isWaived)', ''],
    ],
  },
  'take a failed look-up for nobody': {
    only: '^disasters on elastic.*dnsOutage',
    edits: [
      [
        'protocols/discovery/inquirer.ts',
        'if (isAnswered || addresses.length > 0) this.#end(token);',
        'this.#end(token);',
      ],
    ],
  },
  'let two clusters go on serving': {
    only: '^disasters.*(hide|forceByMistake)',
    edits: [['lib/consensus/rivalry.ts', 'if (ours.hasLeader) return', 'if (false) return']],
  },
  'follow a leader that lacks committed entries': {
    only: '^disasters.*rollBack',
    edits: [['lib/consensus/log-integrity.ts', 'this.history.differsAt(heldIndex, termStarts)', 'false']],
  },
  'believe one clock': {
    only: '^disasters.*wildClock',
    edits: [
      ['lib/consensus/leader-clock.ts', 'times[majority - 1] ?? -Infinity', 'times[0] ?? -Infinity'],
      [
        'lib/consensus/leader-clock.ts',
        'this.#wallTimes(voters)[majority - 1]',
        'this.#wallTimes(voters)[0]',
      ],
    ],
  },
  'reset with no wait': {
    only: '^disasters on elastic.*crash',
    edits: [
      ['protocols/primary/warden.ts', 'resets && Math.min(lastedMs, leaderlessMs) >= resetAfterMs', 'resets'],
    ],
  },
  'take a member that answers for dead': {
    only: '^churn',
    edits: [
      [
        'protocols/transport/death-probe.ts',
        "if (typeof answer !== 'object' || answer.member.id === id) return end(false);",
        "if (typeof answer !== 'object') return end(true);",
      ],
    ],
  },
  'recover from the oldest member, and not from the best log': {
    only: '^churn',
    edits: [['protocols/primary/survivors.ts', 'comparePositions(a.lastInCluster, b.lastInCluster) ||', '']],
  },
  'recover in silence': {
    only: '^churn',
    edits: [['protocols/replica/recovery-notice.ts', 'this.host.recovered(keptUntil);', 'return;']],
  },
  'store the epoch before the history': {
    only: '^zab',
    edits: [
      [
        'protocols/zab/stream.ts',
        "this.#phase === 'storing history' && durableIndex >= this.#historyEnd",
        "this.#phase === 'storing history'",
      ],
      ['protocols/zab/epochs.ts', 'Math.min(this.#current, this.#log.last.term)', 'this.#current'],
    ],
  },
  'elect the highest server id, whatever its history': {
    only: '^zab',
    edits: [
      ['protocols/zab/context.ts', 'a.epoch - b.epoch || compareZxids(a.zxid, b.zxid)', 'a.epoch - b.epoch'],
      // These two keep it from winning as soon as any voter knows of a commit that it lacks.
      ['lib/consensus/franchise.ts', ' && !commitMark.isAheadOfLog', ''],
      ['lib/consensus/franchise.ts', 'comparePositions(support.committed, history.log.last) <= 0', 'true'],
    ],
  },
  'read without confirming leadership': {
    only: '^(raft|zab).*(journal|blocks)',
    edits: [
      [
        'lib/consensus/office.ts',
        'this.roll.quorumValue(this.context.electorate, this.#reads.latest, ({ round }) => round)',
        'this.#reads.latest',
      ],
    ],
  },
  'read before an entry of the new term has committed': {
    only: '^(raft|zab).*(journal|blocks)',
    edits: [
      ['lib/consensus/office.ts', 'applier.committed < this.#firstIndex || !this.#reads', '!this.#reads'],
    ],
  },
  'skip deduplication': {
    only: 'journal',
    edits: [
      [
        'protocols/replica/executor.ts',
        'head.firstSeq !== session.last + 1',
        'head.firstSeq > session.last + 1',
      ],
      // The copy reaches the machine alone, so that nothing but its second effect gives it away.
      [
        'protocols/replica/executor.ts',
        'const isOwn = session.id',
        'const isCopy = Reflect.get(commands, "isCopy"); const isOwn = !isCopy && session.id',
      ],
      [
        'protocols/replica/executor.ts',
        'commands: new BatchReader(batch)',
        'commands: Object.assign(new BatchReader(batch), { isCopy: head.firstSeq <= session.last })',
      ],
      ['protocols/replica/executor.ts', 'session.record(outcome);', 'if (!isCopy) session.record(outcome);'],
    ],
  },
  'leave idempotency keys out of snapshots': {
    only: 'blocks',
    edits: [
      [
        'protocols/replica/snapshot.ts',
        'const { outcome, ...key } of keyed.all',
        'const { outcome, ...key } of []',
      ],
    ],
  },
  'let a lease outlast its session': {
    only: 'locks',
    edits: [['protocols/replica/lease.ts', 'TRUSTED_SHARE = 0.8', 'TRUSTED_SHARE = 2']],
  },
  'leave the last fencing token out of snapshots': {
    only: 'locks',
    edits: [['lib/blocks/locks/lock-machine.ts', '    this.#lastToken = BigInt(chunk.lastToken);\n', '']],
  },
  'end a flush early': {
    only: '^(tcp|udp|sequencer)',
    edits: [['protocols/reliable/view-multicasts.ts', 'sum + limit - window.delivered, 0)', 'sum, 0)']],
  },
  "deliver without the sequencer's order": {
    only: '^sequencer',
    edits: [
      [
        'protocols/ordering/view-order.ts',
        '    this.#deliverInTurn();\n    return sender.rank;',
        '    this.#deliverNext(sender);\n    return sender.rank;',
      ],
    ],
  },
  'send with no regard for the window': {
    only: '^(tcp|udp)',
    edits: [
      [
        'protocols/reliable/send-window.ts',
        'return this.sent === this.messages.last && this.#bytesOut < this.maxBytes;',
        'return true;',
      ],
    ],
  },
  'pile up resends for a follower that is behind': {
    only: '^raft',
    edits: [
      [
        'protocols/raft/replicator.ts',
        'if (isBehind || progress.silentTicks > raft.timeoutTicks) progress.sentCommit = -1;',
        'for (let copy = 0; isBehind && copy < 500; copy++) raft.link.peer(progress.name) && progress.next > raft.history.log.base.index && this.#sendAppend(raft.link.peer(progress.name), []);',
      ],
    ],
  },
  'lose every message to one member': {
    only: 'messages',
    edits: [['lib/channel/messenger.ts', 'if (bytes) routes', 'if (bytes && !to) routes']],
  },
  'drop a rejected promise': {
    only: 'objects',
    edits: [['lib/objects/service.ts', '\n      .catch(() => undefined);', ';']],
  },
  'leave timers running after a close': {
    only: '',
    edits: [['lib/core/supervisor.ts', '    for (const timer of this.#timers) timer.cancel();\n', '']],
  },
  "apply an object's update to a version that it did not run on": {
    only: 'objects',
    edits: [['lib/objects/machine.ts', ' || ledger.versionOf(objId) !== command.baseVersion', '']],
  },
  'restore a watch without the event that it missed': {
    only: '^zookeeper',
    edits: [
      [
        'lib/zookeeper/server/reads.ts',
        'if (event === undefined) connection.watch',
        'if (event !== EventType.deleted) connection.watch',
      ],
    ],
  },
  'answer sync from the local tree': {
    only: '^zookeeper',
    edits: [['lib/zookeeper/server/request.ts', '(this.isWrite || this.type === Op.sync)', 'this.isWrite']],
  },
};
