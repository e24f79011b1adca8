export const CHANNEL_BUGS = {
  'leave the last fencing token out of snapshots': {
    only: 'locks',
    edits: [['lib/blocks/locks/lock-machine.ts', '    this.#lastToken = BigInt(chunk.lastToken);\n', '']],
  },
  'lose every message to one member': {
    only: 'messages',
    edits: [['lib/channel/messenger.ts', 'else routes[', 'else if (!to) routes[']],
  },
};
