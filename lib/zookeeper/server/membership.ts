import { haveSameNames, majorityOf } from '../../consensus/index.js';
import type { Consensus, PendingAdminRequest } from '../../core/services/consensus.js';
import type { Env } from '../../core/env.js';
import { formatServerEntry } from '../config/server-entry.js';
import type { Settings } from '../config/settings.js';
import { memberName, type EnsembleConfig } from '../state/ensemble.js';
import { describeDisagreement, serverListOf, type ServerList } from './agreement.js';
import { LastingWarning } from './lasting-warning.js';
import { areEnough, namesIn } from './seats.js';

export interface MembershipSources {
  configuration(): EnsembleConfig;
  liveServers(): readonly string[];
}

/** How the seats and this server's zoo.cfg compare with the configuration in force, as seen from here. */
export class Membership {
  readonly ownLines: readonly string[];
  readonly #ownFile: ReadonlyMap<string, ServerList>;
  readonly #fileWarning: LastingWarning;
  readonly #seatWarning: LastingWarning;
  /** The configuration for which there were enough seats. A leader never takes those away. */
  #enforced: bigint | undefined;
  readonly #awaitingSeats: (() => void)[] = [];
  #commitCheck: PendingAdminRequest | undefined;

  constructor(
    private readonly settings: Pick<Settings, 'ensemble' | 'serverId'>,
    private readonly consensus: Pick<Consensus, 'status' | 'request'>,
    env: Pick<Env, 'clock' | 'log'>,
    private readonly sources: MembershipSources,
  ) {
    this.ownLines = settings.ensemble?.servers.map(formatServerEntry) ?? [];
    this.#ownFile = new Map([[memberName(settings.serverId), serverListOf(this.ownLines)]]);
    this.#fileWarning = new LastingWarning(env);
    this.#seatWarning = new LastingWarning(env);
  }

  /** The configuration's version, unless a write could be committed on fewer disks than a majority of its participants. */
  get enforcedVersion(): bigint | undefined {
    if (this.#enforced !== this.sources.configuration().version) this.review();
    return this.#enforced;
  }

  /** Why there are too few voters to serve, if so. */
  get shortfall(): string | undefined {
    if (this.enforcedVersion !== undefined) return undefined;
    const { participants, isDynamic } = this.sources.configuration();
    const { voters } = this.consensus.status();
    const absent = participants.filter((name) => !voters.includes(name));
    return (
      `Writes are held back. With the participants ${participants.join(', ')}, each must be on ${majorityOf(participants.length)} disks, ` +
      `and the voters are only ${voters.join(', ')}. Start ${absent.join(', ')}${isDynamic ? '' : ', or put the earlier server.N lines back'}.`
    );
  }

  /** Why this server's zoo.cfg has no effect, if so. */
  get heldBackEdit(): string | undefined {
    const configuration = this.sources.configuration();
    const decidesByFiles =
      this.settings.ensemble && !configuration.isDynamic && configuration.lines.length > 0;
    return decidesByFiles ? describeDisagreement(this.#ownFile, configuration) : undefined;
  }

  review(): void {
    const { participants, version, isOverridden } = this.sources.configuration();
    const isMet =
      !this.settings.ensemble ||
      isOverridden ||
      areEnough(namesIn(this.consensus.status()).length, participants);
    this.#enforced = isMet ? version : undefined;
  }

  /** Calls back once every participant has a seat, nobody else has, and that is committed. */
  whenSeatsMatch(matched: () => void): void {
    this.#awaitingSeats.push(matched);
    this.#checkSeats();
  }

  beat(): void {
    if (!this.settings.ensemble) return;
    this.review();
    this.#checkSeats();
    const { leader, role } = this.consensus.status();
    // The leader speaks for all files.
    const isOursToSay = leader !== undefined && role !== 'leader';
    this.#fileWarning.update(isOursToSay ? this.heldBackEdit : undefined);
    // A restored server has no seats until it has founded its cluster.
    this.#seatWarning.update(leader === undefined ? undefined : this.shortfall);
  }

  get #seatsMatch(): boolean {
    const status = this.consensus.status();
    const { participants, isOverridden } = this.sources.configuration();
    const live = this.sources.liveServers();
    const due = participants.filter(
      (name) => !isOverridden || live.includes(name) || namesIn(status).includes(name),
    );
    return haveSameNames(namesIn(status), due) && !status.vacantSeats.some((name) => live.includes(name));
  }

  /** The status shows a change once it is in our log. A wish for what is so already is met once that has committed. */
  #checkSeats(): void {
    if (this.#awaitingSeats.length === 0) return;
    if (!this.#seatsMatch) {
      this.#commitCheck?.cancel();
      this.#commitCheck = undefined;
      return;
    }
    const [name = ''] = this.consensus.status().voters;
    this.#commitCheck ??= this.consensus.request({ kind: 'add', name }, (denial) => {
      this.#commitCheck = undefined;
      if (!denial && this.#seatsMatch) for (const matched of this.#awaitingSeats.splice(0)) matched();
    });
  }
}
