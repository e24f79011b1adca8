export const ZOOKEEPER_BUGS = {
  'restore a watch without the event that it missed': {
    only: '^zookeeper',
    edits: [
      [
        'lib/zookeeper/server/requests/reads.ts',
        'if (event === undefined) connection.watch',
        'if (event !== EventType.deleted) connection.watch',
      ],
    ],
  },
  'answer sync from the local tree': {
    only: '^zookeeper',
    edits: [
      [
        'lib/zookeeper/server/connections/request.ts',
        '(this.isWrite || this.type === Op.sync)',
        'this.isWrite',
      ],
    ],
  },
};
