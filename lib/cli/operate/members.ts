import * as z from 'zod';
import type { Address } from '../../core/address.js';
import { checkName } from '../../core/names.js';
import { call } from '../../admin/client/call.js';
import { reportFrom } from '../../admin/client/survey.js';
import { callSettingsOf, LAST_WORD_MS, type CallFlags } from './flags.js';
import { table, type Result } from './output.js';
import { overviewFrom } from './status.js';

export interface MemberFlags extends CallFlags {
  readonly address: Address;
}

const recoverySchema = z.object({
  from: z.string(),
  index: z.number(),
  time: z.number(),
  voters: z.array(z.string()),
  lostVoters: z.array(z.string()),
});

export async function listMembers(flags: MemberFlags): Promise<Result> {
  const { members } = await overviewFrom([flags.address], flags);
  const rows = members.map(({ name, address, role, voter }) => [name, address, role, voter ? 'yes' : 'no']);
  return {
    json: { members: members.map(({ name, address, role, voter }) => ({ name, address, role, voter })) },
    lines: table([['NAME', 'ADDRESS', 'ROLE', 'VOTER'], ...rows]),
  };
}

export async function changeMembers(
  change: { command: 'add' | 'remove'; name: string } | { command: 'transfer'; name: string | undefined },
  flags: MemberFlags,
): Promise<Result> {
  if (change.name !== undefined) checkName('The name of a voter', change.name);
  const { address, timeout } = flags;
  const answer = await call(await callSettingsOf(flags, LAST_WORD_MS), address, { ...change, timeout });
  const { leader, voters = [] } = reportFrom(address, answer);
  const line =
    change.command === 'transfer'
      ? `${leader ?? change.name ?? 'Another voter'} leads.`
      : `The voters are ${voters.join(', ')}.`;
  return { json: { leader, voters }, lines: [line] };
}

export async function found(flags: MemberFlags): Promise<Result> {
  const { address, timeout } = flags;
  const answer = await call(await callSettingsOf(flags, LAST_WORD_MS), address, {
    command: 'found',
    timeout,
  });
  const { voters = [], vacantSeats = [] } = reportFrom(address, answer);
  const vacancies = vacantSeats.map((name) => `The seat of ${name} is vacant until it starts, empty.`);
  return {
    json: { voters, vacantSeats },
    lines: [`The cluster is founded. The voters are ${voters.join(', ')}.`, ...vacancies],
  };
}

export async function force(flags: MemberFlags & { acceptDataLoss?: boolean }): Promise<Result> {
  const request = { command: 'force', acceptDataLoss: flags.acceptDataLoss ?? false } as const;
  const recovery = recoverySchema.parse(await call(await callSettingsOf(flags), flags.address, request));
  const { from, index, time, voters, lostVoters } = recovery;
  return {
    json: recovery,
    lines: [
      `The cluster goes on from the log of ${from}, which ended at index ${index}, written at ${new Date(time).toISOString()}.`,
      `The voters are ${voters.join(', ')}.${lostVoters.length > 0 ? ` Empty the data directories of ${lostVoters.join(', ')} before they start again.` : ''}`,
    ],
  };
}
