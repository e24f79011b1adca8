import { Counter, Gauge, Registry } from 'prom-client';
import { printable } from '../../util/printable.js';
import type { Histograms } from '../member/inspector.js';
import type { Report } from '../protocol/report.js';

const ROLES = ['leader', 'follower', 'candidate', 'learner'];

type Sample = readonly [value: number, labels?: Record<string, string>];

/** A new registry for each scrape, so that a follower or a role that is gone leaves no series behind. */
export function registryOf(report: Report, serverFigures: Record<string, number>): Registry {
  const registry = new Registry();

  function add(name: string, help: string, values: number | undefined | readonly Sample[]): void {
    const samples: readonly Sample[] = typeof values === 'number' ? [[values]] : (values ?? []);
    if (samples.length === 0) return;
    const settings = { name, help, labelNames: Object.keys(samples[0]?.[1] ?? {}), registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
    for (const [value, labels = {}] of samples) metric.inc(labels, value);
  }

  const { name, cluster = '', version, role, commitIndex, appliedIndex = 0, followers } = report;
  add('quorate_member_info', 'Who this member is.', [
    [1, { member: printable(name), cluster: printable(cluster), version }],
  ]);
  add('quorate_ready', '1 while a quorum can serve this member.', Number(report.ready));
  add('quorate_view_members', "The members in this member's view.", report.view?.members.length ?? 0);
  add('quorate_dropped_total', 'Input that was refused as malformed or foreign.', report.dropped);
  for (const way of ['sent', 'received'] as const) {
    const { messages, batches, bytes } = report[way];
    add(`quorate_messages_${way}_total`, `The application's messages, ${way}.`, messages);
    add(`quorate_batches_${way}_total`, `Batches ${way} by the transport, for all layers.`, batches);
    add(`quorate_bytes_${way}_total`, `Payload bytes ${way} by the transport, for all layers.`, bytes);
  }

  if (commitIndex !== undefined && role !== undefined) {
    const roles = Array.from(new Set([...ROLES, role]), (one): Sample => [
      Number(one === role),
      { role: one },
    ]);
    add('quorate_role', '1 for the role that this member has.', roles);
    add('quorate_has_leader', '1 while this member knows a leader.', Number(report.leader !== undefined));
    add('quorate_leader_changes_total', 'How often it has come to know a leader.', report.leaderChanges);
    add('quorate_term', 'The term, or the epoch on ZAB.', report.term);
    add('quorate_voters', 'The number of voters.', report.voters?.length);
    add(
      'quorate_vacant_seats',
      'Seats that count towards a majority and cannot vote.',
      report.vacantSeats?.length,
    );
    add('quorate_failures_tolerated', 'How many more voters can fail now.', report.failuresTolerated);
    add('quorate_commit_index', 'The last entry known to be committed.', commitIndex);
    add('quorate_applied_index', 'The last entry applied here.', appliedIndex);
    add('quorate_snapshot_index', 'The last entry in the latest snapshot.', report.snapshotIndex);
    add('quorate_snapshot_bytes', 'The size of the latest snapshot.', report.snapshotBytes);
    add('quorate_log_bytes', 'The size of the log that is kept.', report.logBytes);
    add('quorate_state_bytes', 'The memory that the replicated state takes.', report.stateBytes);
    add('quorate_state_limit_bytes', 'The size at which its growth is refused.', report.stateLimitBytes);
    add('quorate_apply_lag_entries', 'Committed entries not yet applied here.', commitIndex - appliedIndex);
    add(
      'quorate_replication_lag_entries',
      'At the leader: committed entries that a follower lacks.',
      followers.map((one) => [one.lag, { follower: printable(one.name) }]),
    );
  }
  for (const [figure, value] of Object.entries(serverFigures)) add(figure, 'As in mntr.', value);
  return registry;
}

const HISTOGRAMS = [
  [
    'commits',
    'quorate_commit_latency_seconds',
    'At the leader: from the proposal of a command to its commit.',
  ],
  ['syncs', 'quorate_sync_duration_seconds', 'A write of log entries to the disk, with its sync.'],
  ['elections', 'quorate_election_duration_seconds', 'From the loss of a leader until a new one is known.'],
  ['eventLoop', 'quorate_event_loop_delay_seconds', 'How late a timer fires.'],
] as const;

/** In Prometheus's text format. prom-client's histograms take single values, and cannot be given counts. */
export const histogramsText = (histograms: Histograms): string =>
  HISTOGRAMS.flatMap(([key, name, help]) => {
    const histogram = histograms[key];
    if (!histogram) return [];
    const { boundsMs, counts, count, sumMs } = histogram;
    let atMost = 0;
    return [
      `\n# HELP ${name} ${help}`,
      `# TYPE ${name} histogram`,
      ...boundsMs.map((ms, bucket) => `${name}_bucket{le="${ms / 1000}"} ${(atMost += counts[bucket] ?? 0)}`),
      `${name}_bucket{le="+Inf"} ${count}`,
      `${name}_sum ${sumMs / 1000}`,
      `${name}_count ${count}`,
    ];
  })
    .map((line) => `${line}\n`)
    .join('');
