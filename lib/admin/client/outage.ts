import { formatAddress, isLoopback, parseAddress } from '../../core/address.js';
import { SECRET_VARIABLE } from '../../core/secret.js';
import type { Report } from '../protocol/report.js';

/** One thing for an operator to do or to know. */
export interface Step {
  /** In whole sentences. */
  readonly text: string;
  /** A shell command, which changes nothing. */
  readonly command?: string;
}

/** Why the members that answered take no writes, and what to do about it. */
export interface Outage {
  /** It ends in "here" if members that did not answer may still be taking writes. */
  readonly headline: 'Writes have stopped' | 'Writes have stopped here' | 'No leader';
  /** What is known, in whole sentences. */
  readonly summary: string;
  /** In the order in which to try them. */
  readonly steps: readonly Step[];
}

/** A member that should have answered, and did not. */
export interface Absentee {
  readonly name: string | undefined;
  readonly address: string | undefined;
  /** Whether its address refused the connection. */
  readonly hasRefused: boolean;
}

const list = (items: readonly Pick<Absentee, 'name'>[]): string => items.map(({ name }) => name).join(', ');

/** Addresses come from the members, and the operator pastes them into a shell. */
const shellWord = (word: string): string =>
  /^\w[\w.:-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

function command({ security }: Report, words: string, addresses: readonly (string | undefined)[]): string {
  const flags = security === 'tls' ? ['--tls-cert FILE --tls-key FILE --tls-ca FILE'] : [];
  return ['quorate', words, ...addresses.map((one) => shellWord(one ?? 'HOST:PORT')), ...flags].join(' ');
}

const secretNote = ({ security }: Report): Step[] =>
  security === 'secret' ? [{ text: `The commands need the cluster's secret in ${SECRET_VARIABLE}.` }] : [];

/** A member that has restarted knows the voters' names, but not where they were. It may know where it looks for them. */
function checkStep(survivor: Report, here: readonly Report[], voters: readonly Absentee[]): Step {
  const hints = voters.every(({ address }) => address) ? [] : survivor.hints.map(formatAddress);
  const addresses = new Set([...voters.flatMap(({ address }) => address ?? []), ...hints]);
  for (const { self } of here) if (self) addresses.delete(formatAddress(self.address));
  const fillIn = addresses.size > 0 ? '' : ' Their addresses are not known here, so fill one in.';
  return {
    text: `Ask ${list(voters)} from the other side of the network. If that shows a leader, writes go on there: repair the network, and force nothing. Wake a process that is frozen.${fillIn}`,
    command: command(survivor, 'status', addresses.size > 0 ? [...addresses] : [undefined]),
  };
}

/** Without `--accept-data-loss`, so that it is harmless if the voters live after all. It names that flag itself. */
const forceStep = (survivor: Report, condition: string): Step => ({
  text: `${condition}, ask what going on without them would lose. This command changes nothing, and tells you the next step.`,
  command: command(survivor, 'members force --address', [
    survivor.self && formatAddress(survivor.self.address),
  ]),
});

/** What brings the majority back depends on where the voters keep their state. */
function cure(survivor: Report, lost: readonly Absentee[]): Step[] {
  const names = list(lost);
  const ifGone = `Only if you are sure that ${names} will never come back`;
  if (survivor.storage === 'disk')
    return [
      {
        text: `Start whichever is down (${names}) on its own data directory. Writes resume with the majority, and nothing is lost.`,
      },
      forceStep(survivor, ifGone),
    ];
  if (survivor.onQuorumLoss === 'recover')
    return [
      {
        text: 'Wait. The group goes on by itself once the missing voters answer again, or are certainly dead.',
      },
      forceStep(survivor, `${ifGone}, and the group still waits`),
    ];
  if (survivor.onQuorumLoss === 'reset')
    return [
      {
        text: 'Unless the majority is back within reset_after, the members here drop the state and start empty.',
      },
    ];
  return [
    { text: `The state is in memory, so a restart of ${names} brings no vote back.` },
    forceStep(survivor, 'Only if you are sure that the missing processes have ended'),
  ];
}

/** Another host's refusal may come from a firewall, and any other failure from a partition or a frozen process. */
function isDown({ address, hasRefused }: Absentee, survivor: Report): boolean {
  const host = parseAddress(address ?? '')?.host;
  return hasRefused && host !== undefined && (isLoopback(host) || host === survivor.self?.address.host);
}

function lostMajority(
  survivor: Report,
  here: readonly Report[],
  lost: readonly Absentee[],
  { present, needed, seats }: Record<'present' | 'needed' | 'seats', number>,
): Outage {
  const silent = lost.filter(({ hasRefused }) => !hasRefused);
  const refused = lost.filter(({ hasRefused }) => hasRefused);
  // Even one of them may serve, among voters that were added after the members here were cut off.
  const mayRun = lost.filter((voter) => !isDown(voter, survivor));
  const isCertain = mayRun.length === 0;
  const summary = [
    `Writes have stopped${isCertain ? '' : ` at ${list(here)}`}: the quorum is lost. It takes ${needed} of the ${seats} voters, and ${present} can vote here.`,
    refused.length > 0 && `Connections to ${list(refused)} are refused.`,
    silent.length > 0 && `${list(silent)} may be down, frozen or cut off.`,
    !isCertain && 'Whether writes go on elsewhere cannot be told from here.',
  ];
  const steps = [...(isCertain ? [] : [checkStep(survivor, here, mayRun)]), ...cure(survivor, lost)];
  return {
    headline: isCertain ? 'Writes have stopped' : 'Writes have stopped here',
    summary: summary.filter(Boolean).join(' '),
    steps: steps.some((step) => step.command) ? [...steps, ...secretNote(survivor)] : steps,
  };
}

const absentHolder = (holder: string | undefined): Outage => ({
  headline: 'Writes have stopped',
  summary: `Writes have stopped: the worker that holds the data directory does not answer as the leader.${holder === undefined ? '' : ` The last leader was ${holder}.`}`,
  steps: [
    { text: 'If that worker has ended, another takes over by itself. If none runs, start one.' },
    { text: 'If it is frozen or hung, kill it. Nothing is lost. Never delete the lock file.' },
  ],
});

const SEE_REASONS: Step = { text: 'If this lasts, see what each member says that it waits for.' };

/** Undefined while a member that answered serves or follows a leader elsewhere, and on a stack with no consensus. */
export function outageOf(reports: readonly Report[], absent: readonly Absentee[]): Outage | undefined {
  const here = reports.filter(({ commitIndex }) => commitIndex !== undefined);
  if (here.length === 0 || here.some(({ ready }) => ready)) return undefined;
  if (here.some(({ name, leader }) => leader === name)) {
    const summary = 'Writes have stopped: there is a leader, but no member that answered is ready to serve.';
    return { headline: 'Writes have stopped', summary, steps: [SEE_REASONS] };
  }
  if (here.some(({ leader }) => leader !== undefined)) return undefined;

  // It knows the latest voters.
  const [survivor] = here
    .filter(({ clusterId }) => clusterId !== undefined)
    .sort((a, b) => (b.commitIndex ?? 0) - (a.commitIndex ?? 0));
  if (here.some(({ storage }) => storage === 'shared')) return absentHolder(survivor?.voters?.[0]);
  if (!survivor) {
    const summary = `${list(here)} can take no writes until a cluster has been founded or found.`;
    return { headline: 'No leader', summary, steps: [SEE_REASONS] };
  }

  const { voters = [], vacantSeats = [], clusterId } = survivor;
  const seats = voters.length + vacantSeats.length;
  const needed = Math.floor(seats / 2) + 1;
  const present = here.filter(
    (one) => one.clusterId === clusterId && voters.includes(one.name) && one.canVote !== false,
  ).length;
  if (present >= needed) {
    const summary =
      'Writes have stopped until there is a leader. A majority of the voters answers, so there is nothing to force.';
    const check = {
      text: 'An election takes a moment. If it takes longer, check that the voters can reach each other.',
    };
    return { headline: 'No leader', summary, steps: [check, SEE_REASONS] };
  }
  const lost = absent.filter(({ name }) => name !== undefined && voters.includes(name));
  return lost.length > 0
    ? lostMajority(survivor, here, lost, { present, needed, seats })
    : emptyVoters(survivor);
}

/** Every voter answers, but too many have come back without their state, or without the end of their log. */
const emptyVoters = (survivor: Report): Outage => ({
  headline: 'Writes have stopped',
  summary:
    'Writes have stopped: the quorum is lost. The voters answer, but too few of them hold the whole state.',
  steps:
    survivor.onQuorumLoss === 'recover' || survivor.onQuorumLoss === 'reset'
      ? [{ text: `Wait. The group ${survivor.onQuorumLoss}s by itself.` }, SEE_REASONS]
      : [
          {
            text: 'If a voter was started on the wrong data directory, start it on its own. If it is being repaired, wait.',
          },
          forceStep(survivor, 'Only if their state is gone for good'),
          ...secretNote(survivor),
        ],
});
