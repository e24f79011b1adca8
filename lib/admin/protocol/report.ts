import * as z from 'zod';

const address = z.object({ host: z.string(), port: z.int().min(0).max(65535) });
const member = z.object({ id: z.string(), name: z.string(), address });
const flow = z.object({ messages: z.number(), batches: z.number(), bytes: z.number() });

/** What a member reports about itself. Fields that a later release adds are ignored. */
export const reportSchema = z.object({
  /** The member's name. */
  name: z.string(),
  /** The release of Quorate that it runs. */
  version: z.string(),
  /** The cluster's name. */
  cluster: z.string().optional(),
  /** Set if the member groups only with members of the same project. */
  project: z.string().optional(),
  /** This member, as views list it. */
  self: member.optional(),
  /** The current view. */
  view: z.object({ id: z.string(), members: z.array(member) }).optional(),
  /** Further addresses where a member may be, such as one on the other side of a partition. */
  hints: z.array(address),
  /** The voters that have left its view, each with the address that it had there. */
  absentVoters: z.array(z.object({ name: z.string(), address })).optional(),
  /** What a tool must have to connect: `secret` or `tls`. */
  security: z.string().optional(),
  /** Where the log is kept: `disk`, `memory`, or `shared` for the one directory of an elastic group. */
  storage: z.string().optional(),
  /** In an elastic group: its `on_quorum_loss`. */
  onQuorumLoss: z.string().optional(),
  /** Whether the member can serve calls. */
  ready: z.boolean(),
  /** The reason, if it is not ready. */
  whyNotReady: z.string().optional(),
  /** What an operator should fix, even if the member is ready. */
  problem: z.string().optional(),
  /** Its role in consensus. A ZooKeeper server gives its own role. */
  role: z.string().optional(),
  /** The leader's name, if one is known. */
  leader: z.string().optional(),
  /** The current term, or in ZAB the epoch. */
  term: z.number().optional(),
  /** The index of the last entry that it knows to be committed. */
  commitIndex: z.number().optional(),
  /** The index of the last entry that it has applied. */
  appliedIndex: z.number().optional(),
  /** The index of the last entry in its latest snapshot. */
  snapshotIndex: z.number().optional(),
  /** The size of that snapshot. */
  snapshotBytes: z.number().optional(),
  /** The size of its log. */
  logBytes: z.number().optional(),
  /** The size of the replicated state. */
  stateBytes: z.number().optional(),
  /** The size at which the state may no longer grow. */
  stateLimitBytes: z.number().optional(),
  /** The names of the voters. */
  voters: z.array(z.string()).readonly().optional(),
  /** Whether its vote counts towards a majority. It does not if its state is gone, or its log may have lost entries. */
  canVote: z.boolean().optional(),
  /** The voters that have not yet started since the cluster was founded. */
  vacantSeats: z.array(z.string()).readonly().optional(),
  /** How many more voters may fail before the quorum is lost. */
  failuresTolerated: z.number().optional(),
  /** The id that the cluster got when it was founded. */
  clusterId: z.string().optional(),
  /** With ZAB: the server's state. */
  state: z.string().optional(),
  /** With ZAB: the last zxid in its log, in hexadecimal. */
  zxid: z.string().optional(),
  /** At a leader: how many committed entries each of the others lacks. */
  followers: z.array(z.object({ name: z.string(), lag: z.number() })),
  /** The time since the channel was opened. The counters below cover the same time. */
  uptimeMs: z.number(),
  /** What it has sent. */
  sent: flow,
  /** What it has received. */
  received: flow,
  /** How much input it has dropped as malformed or foreign. */
  dropped: z.number(),
  /** How often it has seen the leader change. */
  leaderChanges: z.number(),
});

/** What a member reports about itself to `quorate status` and the status page. */
export type Report = z.infer<typeof reportSchema>;
