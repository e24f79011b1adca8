import * as z from 'zod';

const address = z.object({ host: z.string(), port: z.int().min(0).max(65535) });
const member = z.object({ id: z.string(), name: z.string(), address });
const flow = z.object({ messages: z.number(), batches: z.number(), bytes: z.number() });

/** What a member says of itself. Fields that a later release adds are passed over. */
export const reportSchema = z.object({
  name: z.string(),
  version: z.string(),
  cluster: z.string().optional(),
  /** Set if the member meets only those of this project. */
  project: z.string().optional(),
  self: member.optional(),
  view: z.object({ id: z.string(), members: z.array(member) }).optional(),
  /** Further places where a member may be, such as one on the other side of a split. */
  hints: z.array(address),
  ready: z.boolean(),
  whyNotReady: z.string().optional(),
  /** What an operator should put right, even if it is ready. */
  problem: z.string().optional(),
  /** On a ZooKeeper server, the server's own. */
  role: z.string().optional(),
  leader: z.string().optional(),
  term: z.number().optional(),
  commitIndex: z.number().optional(),
  appliedIndex: z.number().optional(),
  snapshotIndex: z.number().optional(),
  snapshotBytes: z.number().optional(),
  logBytes: z.number().optional(),
  stateBytes: z.number().optional(),
  stateLimitBytes: z.number().optional(),
  voters: z.array(z.string()).readonly().optional(),
  vacantSeats: z.array(z.string()).readonly().optional(),
  failuresTolerated: z.number().optional(),
  clusterId: z.string().optional(),
  state: z.string().optional(),
  zxid: z.string().optional(),
  /** At a leader: how many committed entries each of the others lacks. */
  followers: z.array(z.object({ name: z.string(), lag: z.number() })),
  /** The counters run from when the channel was opened. */
  uptimeMs: z.number(),
  sent: flow,
  received: flow,
  dropped: z.number(),
  leaderChanges: z.number(),
});

export type Report = z.infer<typeof reportSchema>;
