import { formatAddress } from '../../core/address.js';
import type { Report } from '../protocol/report.js';
import { inCommandTerms } from './command-terms.js';
import { outageOf, type Outage } from './outage.js';
import type { Survey } from './survey.js';

/** One member in an `Overview`. */
export interface Row {
  /** Undefined for an address that did not answer, and that no view has. */
  readonly name: string | undefined;
  /** As `host:port`, if it is known. */
  readonly address: string | undefined;
  /** Its role in consensus, or `coordinator`, `member`, `unreachable` or `vacant`. */
  readonly role: string;
  /** Whether it has a vote. */
  readonly voter: boolean;
  /** How many committed entries it lacks, as its leader knows. */
  readonly lag: number | undefined;
  /** Undefined if it did not answer. */
  readonly report: Report | undefined;
}

/** A cluster at a glance, as `quorate status` and the status page show it. */
export interface Overview {
  /** Whether there are no `problems`. */
  readonly healthy: boolean;
  /** Whether the members disagree on their view, leader or cluster. */
  readonly split: boolean;
  /** Set while no member that answered can take writes. */
  readonly outage: Outage | undefined;
  /** The leader that the members that answered know. After a split, it is the one with the latest term. */
  readonly leader: string | undefined;
  /** How many more voters can fail now, as the leader knows. Undefined if no leader answered. */
  readonly failuresTolerated: number | undefined;
  /** What is wrong, in whole sentences. */
  readonly problems: readonly string[];
  /** By name. */
  readonly members: readonly Row[];
}

/** What all members must agree on. A member that has no value yet is reported as not ready, and not as split. */
const MUST_AGREE: Record<string, (report: Report) => [key: string | undefined, shown?: string]> = {
  'cluster names': ({ cluster }) => [cluster],
  'cluster ids': ({ clusterId }) => [clusterId],
  leaders: ({ leader }) => [leader],
  views: ({ view }) => [view?.id, `[${view?.members.map(({ name }) => name).join(', ') ?? ''}]`],
};

const splitsAmong = (reports: readonly Report[]): string[] =>
  Object.entries(MUST_AGREE).flatMap(([what, valueOf]) => {
    const sides = new Map<string, { shown: string; names: string[] }>();
    for (const report of reports) {
      const [key, shown] = valueOf(report);
      if (key === undefined) continue;
      sides.set(key, { shown: shown ?? key, names: [...(sides.get(key)?.names ?? []), report.name] });
    }
    const listed = Array.from(sides.values(), ({ shown, names }) => `${shown} at ${names.join(', ')}`);
    return sides.size > 1 ? [`Split: the members have different ${what}: ${listed.join('; ')}.`] : [];
  });

function lagOf({ name, leader, clusterId }: Report, reports: readonly Report[]): number | undefined {
  if (leader === name) return 0;
  const leaderReport = reports.find((one) => one.name === leader && one.clusterId === clusterId);
  return leaderReport?.followers.find((follower) => follower.name === name)?.lag;
}

const byName = (a: Pick<Row, 'name'>, b: Pick<Row, 'name'>): number =>
  (a.name ?? '').localeCompare(b.name ?? '', 'en', { numeric: true });

export function overviewOf({ reports: answers, unreachable }: Survey): Overview {
  const reports = answers.toSorted(byName);
  // A member that is cut off may not have heard of a change of voters.
  const informed = reports.some(({ ready }) => ready) ? reports.filter(({ ready }) => ready) : reports;
  const voters = new Set(informed.flatMap((report) => report.voters ?? []));
  const vacant = new Set(informed.flatMap((report) => report.vacantSeats ?? []));
  const lastSeen = new Map(
    reports.flatMap(({ absentVoters = [] }) =>
      absentVoters.map(({ name, address }) => [name, formatAddress(address)] as const),
    ),
  );
  const missing = [...voters]
    .filter((voter) => ![...reports, ...unreachable].some(({ name }) => name === voter))
    .map((name) => ({
      name,
      address: lastSeen.get(name),
      reason: 'No member that answered is in touch with it.',
      hasRefused: false,
    }));
  const absent = [...unreachable, ...missing].sort(byName);
  const isVoter = (name: string | undefined): boolean => name !== undefined && voters.has(name);

  const splits = splitsAmong(reports);
  const problems = [
    ...splits,
    ...absent.map(({ name, reason }) =>
      name === undefined ? reason : `${isVoter(name) ? 'Voter ' : ''}${name} is unreachable. ${reason}`,
    ),
    ...Array.from(
      vacant,
      (name) =>
        `The seat of ${name} is vacant. It counts towards the size of a majority, and cannot vote. Start ${name}, or remove it.`,
    ),
    ...reports.flatMap(({ name, ready, whyNotReady = '' }) =>
      ready ? [] : [`${name} is not ready. ${whyNotReady}`],
    ),
    ...reports.flatMap(({ problem }) => problem ?? []),
  ].map(inCommandTerms);
  const members: Row[] = [
    ...reports.map((report) => ({
      name: report.name,
      address: report.self && formatAddress(report.self.address),
      role: report.role ?? (report.view?.members[0]?.name === report.name ? 'coordinator' : 'member'),
      voter: isVoter(report.name),
      lag: lagOf(report, reports),
      report,
    })),
    ...absent.map(({ name, address }) => ({
      name,
      address,
      role: 'unreachable',
      voter: isVoter(name),
      lag: undefined,
      report: undefined,
    })),
  ];
  for (const name of vacant) {
    if (members.some((row) => row.name === name)) continue;
    members.push({
      name,
      address: undefined,
      role: 'vacant',
      voter: false,
      lag: undefined,
      report: undefined,
    });
  }
  return {
    healthy: problems.length === 0,
    split: splits.length > 0,
    outage: outageOf(reports, absent),
    leader: reports
      .toSorted((a, b) => (b.term ?? 0) - (a.term ?? 0))
      .find(({ leader }) => leader !== undefined)?.leader,
    failuresTolerated: reports.find(({ name, leader }) => name === leader)?.failuresTolerated,
    problems,
    members: members.sort(byName),
  };
}
