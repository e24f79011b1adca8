import type { Address } from '../../core/address.js';
import { QuorateError } from '../../core/errors.js';
import type { Outage } from '../../admin/client/outage.js';
import { overviewOf, type Overview } from '../../admin/client/overview.js';
import { survey } from '../../admin/client/survey.js';
import { callSettingsOf, type CallFlags } from './flags.js';
import { EXIT, table, type Result } from './output.js';

/** Throws if nobody answers, since that says nothing of the cluster. */
export async function overviewFrom(addresses: readonly Address[], flags: CallFlags): Promise<Overview> {
  const found = await survey(await callSettingsOf(flags), addresses);
  if (found.reports.length > 0) return overviewOf(found);
  throw new QuorateError('NOT_CONNECTED', found.unreachable.map(({ reason }) => reason).join(' '));
}

const linesOf = ({ summary, steps }: Outage): string[] => [
  summary,
  ...steps.flatMap(({ text, command }) => [`- ${text}`, ...(command ? [`    ${command}`] : [])]),
  '',
];

export async function status(addresses: readonly Address[], flags: CallFlags): Promise<Result> {
  const overview = await overviewFrom(addresses, flags);
  const { healthy, outage, problems, members, failuresTolerated: spare } = overview;
  const rows = members.map(({ name, address, role, lag, report }) => [
    ...[name, address, role, report && (report.ready ? 'yes' : 'no')],
    ...[report?.leader, report?.term, report?.appliedIndex, lag, report?.view?.members.length],
  ]);
  const cluster = members[0]?.report?.cluster ?? '';
  return {
    json: overview,
    lines: [
      ...table([['NAME', 'ADDRESS', 'ROLE', 'READY', 'LEADER', 'TERM', 'APPLIED', 'LAG', 'VIEW'], ...rows]),
      '',
      ...(outage ? linesOf(outage) : []),
      ...(healthy ? [`Cluster "${cluster}" is healthy.`] : problems),
      ...(spare === undefined
        ? []
        : [`It can lose ${spare === 0 ? 'no' : spare} more voter${spare === 1 ? '' : 's'} and go on.`]),
    ],
    exitCode: healthy ? 0 : EXIT.unhealthy,
  };
}
