export const GROUP_BUGS = {
  'do not wait for the sync of the log': {
    only: '^(raft|zab)',
    edits: [
      [
        'lib/storage/log/segments.ts',
        'zeros]);\n    await file.sync();\n',
        'zeros]);\n    void file.sync().catch(() => undefined);\n',
      ],
    ],
  },
  'take a failed look-up for nobody': {
    only: '^disasters on elastic.*dnsOutage',
    edits: [
      [
        'protocols/discovery/base-discovery.ts',
        '(reason) => this.failures.failed(lookup.subject, reason)',
        '() => this.#end(requestId)',
      ],
    ],
  },
  'take a member that answers for dead': {
    only: '^churn',
    edits: [
      [
        'protocols/transport/connections/death-probe.ts',
        "if (typeof answer !== 'object' || answer.member.id === id) return end(false);",
        "if (typeof answer !== 'object') return end(true);",
      ],
    ],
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
        '    this.#deliverInOrder();\n    return sender.rank;',
        '    this.#deliverNext(sender);\n    return sender.rank;',
      ],
    ],
  },
  'send with no regard for the window': {
    only: '^(tcp|udp)',
    edits: [
      [
        'protocols/reliable/windows/send-window.ts',
        'return this.sent === this.messages.last && this.#bytesOut < this.maxBytes;',
        'return true;',
      ],
    ],
  },
  'leave timers running after a close': {
    only: '',
    edits: [['lib/core/supervisor.ts', '    for (const timer of this.#timers) timer.cancel();\n', '']],
  },
};
