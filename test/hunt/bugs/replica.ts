export const REPLICA_BUGS = {
  'recover in silence': {
    only: '^churn',
    edits: [['protocols/replica/recovery-notice.ts', 'this.host.recovered(keptUntil);', 'return;']],
  },
  'skip deduplication': {
    only: 'journal',
    edits: [
      [
        'protocols/replica/state/executor.ts',
        "classify(session.outcomes, header.firstSeq) !== 'next'",
        "classify(session.outcomes, header.firstSeq) === 'gap'",
      ],
      // The copy reaches the machine alone, so that nothing but its second effect gives it away.
      [
        'protocols/replica/state/executor.ts',
        'const client = isOwn ?',
        'const isCopy = Reflect.get(commands, "isCopy"); const client = isCopy ? undefined : isOwn ?',
      ],
      [
        'protocols/replica/state/executor.ts',
        'commands: new BatchReader(body)',
        'commands: Object.assign(new BatchReader(body), { isCopy: header.firstSeq <= session.outcomes.last })',
      ],
      [
        'protocols/replica/state/executor.ts',
        'outcomes.record(outcome);',
        'if (!isCopy) outcomes.record(outcome);',
      ],
    ],
  },
  'leave idempotency keys out of snapshots': {
    only: 'blocks',
    edits: [
      [
        'protocols/replica/state/snapshot.ts',
        'const { outcome, ...key } of keyed.outcomes',
        'const { outcome, ...key } of []',
      ],
    ],
  },
  'let a lease outlast its session': {
    only: 'locks',
    edits: [['protocols/replica/client/lease.ts', 'TRUSTED_SHARE = 0.8', 'TRUSTED_SHARE = 2']],
  },
  'drop a rejected promise': {
    only: 'objects',
    edits: [['lib/objects/service.ts', '\n      .catch(() => undefined);', ';']],
  },
  "apply an object's update to a version that it did not run on": {
    only: 'objects',
    edits: [['lib/objects/machine.ts', ' || baseVersion !== outcome.baseVersion', '']],
  },
};
