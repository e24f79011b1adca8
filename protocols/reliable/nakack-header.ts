/** Members are named by their rank in the view. Numbers start again at 1 in each view. */
export const nakackHeader = {
  /** `stable`: every member has the sender's messages up to here, so nobody needs to keep them. */
  data: { viewId: 'string', seq: 'long', stable: 'long', wantsAck: 'boolean' },
  /** A copy for one member, from the sender or, in a view change, from anyone who has it. */
  repair: { viewId: 'string', origin: 'int', seq: 'long' },
  /** Shows a loss that no later message would, and asks for an acknowledgement. */
  probe: { viewId: 'string', sent: 'long', stable: 'long' },
  ack: { viewId: 'string', origin: 'int', received: 'long', missing: ['long'] },
} as const;

export type NakackHeader = typeof nakackHeader;
