import { formatAddress, type Address } from '../../core/address.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import { call, NothingListens, type CallSettings } from './call.js';
import { reportSchema, type Report } from '../protocol/report.js';

export const MAX_ADDRESSES = 512;

/** An address that should have answered, and did not. The name is known if a view has it, or it was a voter's. */
export interface UnreachableMember {
  readonly name: string | undefined;
  readonly address: string;
  readonly reason: string;
  /** Whether the address refused the connection. */
  readonly hasRefused: boolean;
}

/** What came of asking every member of a cluster for its status. */
export interface Survey {
  readonly reports: readonly Report[];
  readonly unreachable: readonly UnreachableMember[];
}

export function reportFrom(address: Address, answer: unknown): Report {
  const { data } = reportSchema.safeParse(answer);
  if (data) return data;
  throw new QuorateError(
    'NOT_CONNECTED',
    `${formatAddress(address)} gave a status that this release cannot read. Use the member's own release.`,
  );
}

const isOneGroup = (a: Report, b: Report): boolean =>
  a.cluster === b.cluster && (a.project === b.project || !a.project || !b.project);

/** Asks these addresses, then all that the members there know of. `own` is the report of the member that asks. */
export async function survey(
  settings: CallSettings,
  addresses: readonly Address[],
  own?: Report,
): Promise<Survey> {
  const reports = new Map<string | undefined, Report>();
  const asked = new Set<string>();
  const failures = new Map<string, Pick<UnreachableMember, 'reason' | 'hasRefused'>>();

  async function learn(report: Report): Promise<void> {
    if (reports.has(report.self?.id)) return;
    reports.set(report.self?.id, report);
    if (report.self) asked.add(formatAddress(report.self.address));
    const known = [...(report.view?.members ?? []), ...(report.absentVoters ?? [])].map(
      ({ address }) => address,
    );
    await Promise.all([...known, ...report.hints].map((address) => ask(address, report)));
  }

  async function ask(address: Address, source?: Report): Promise<void> {
    const hostPort = formatAddress(address);
    if (asked.has(hostPort) || asked.size >= MAX_ADDRESSES) return;
    asked.add(hostPort);
    try {
      const report = reportFrom(address, await call(settings, address, { command: 'status' }));
      if (!source || isOneGroup(source, report)) await learn(report);
      else failures.set(hostPort, { reason: `${hostPort} belongs to another cluster.`, hasRefused: false });
    } catch (error) {
      failures.set(hostPort, { reason: messageOf(error), hasRefused: error instanceof NothingListens });
    }
  }

  await Promise.all([own && learn(own), ...addresses.map((address) => ask(address))]);

  // A hint that does not answer is not reported. Nor is an address of a member that has answered at another.
  const expected = new Map<string, string | undefined>(
    addresses.map((one) => [formatAddress(one), undefined]),
  );
  const answers = [...reports.values()];
  const named = new Set(answers.map(({ name }) => name));
  for (const { id, name, address } of answers.flatMap(({ view }) => view?.members ?? [])) {
    if (!reports.has(id)) expected.set(formatAddress(address), name);
    named.add(name);
  }
  for (const { name, address } of answers.flatMap(({ absentVoters }) => absentVoters ?? [])) {
    if (!named.has(name)) expected.set(formatAddress(address), expected.get(formatAddress(address)) ?? name);
    named.add(name);
  }
  const unreachable = [...expected].flatMap(([address, name]) => {
    const failure = failures.get(address);
    return failure ? [{ name, address, ...failure }] : [];
  });
  return { reports: answers, unreachable };
}
