import { formatAddress, type Address } from '../../core/address.js';
import { messageOf, QuorateError } from '../../core/errors.js';
import type { Member } from '../../core/member.js';
import { call, type Caller } from './caller.js';
import { reportSchema, type Report } from '../protocol/report.js';

export const MAX_ADDRESSES = 512;

/** A place that should have answered. The name is known if a view has it. */
export interface Silence {
  readonly name: string | undefined;
  readonly address: string;
  readonly reason: string;
}

export interface Survey {
  readonly reports: readonly Report[];
  readonly silences: readonly Silence[];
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

/** Asks these addresses, then all that the members there know of. `own` is a report that takes no asking. */
export async function survey(caller: Caller, addresses: readonly Address[], own?: Report): Promise<Survey> {
  const reports = new Map<string | undefined, Report>();
  const asked = new Set<string>();
  const failures = new Map<string, string>();

  async function learn(report: Report): Promise<void> {
    if (reports.has(report.self?.id)) return;
    reports.set(report.self?.id, report);
    if (report.self) asked.add(formatAddress(report.self.address));
    const known = [...(report.view?.members.map(({ address }) => address) ?? []), ...report.hints];
    await Promise.all(known.map((address) => ask(address, report)));
  }

  async function ask(address: Address, source?: Report): Promise<void> {
    const place = formatAddress(address);
    if (asked.has(place) || asked.size >= MAX_ADDRESSES) return;
    asked.add(place);
    try {
      const report = reportFrom(address, await call(caller, address, { command: 'status' }));
      if (!source || isOneGroup(source, report)) await learn(report);
      else failures.set(place, `${place} belongs to another cluster.`);
    } catch (error) {
      failures.set(place, messageOf(error));
    }
  }

  await Promise.all([own && learn(own), ...addresses.map((address) => ask(address))]);

  // A hint that leads nowhere is no fault, and neither is one address of a member that answered at another.
  const expected = new Map<string, Member | undefined>(
    addresses.map((one) => [formatAddress(one), undefined]),
  );
  for (const { view } of reports.values())
    for (const member of view?.members ?? [])
      if (!reports.has(member.id)) expected.set(formatAddress(member.address), member);
  const silences = [...expected].flatMap(([address, member]) => {
    const reason = failures.get(address);
    return reason === undefined ? [] : [{ name: member?.name, address, reason }];
  });
  return { reports: [...reports.values()], silences };
}
