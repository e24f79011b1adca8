import { haveSameNames, majorityOf } from '../../../consensus/index.js';
import type { PendingAdminRequest } from '../../../core/services/consensus.js';
import type { Env } from '../../../core/env.js';
import { formatServerEntry } from '../../config/server-entry.js';
import type { Settings } from '../../config/settings.js';
import { memberName, type EnsembleConfig } from '../../state/ensemble.js';
import { describeDisagreement, serverListOf, type ServerList } from './server-lists.js';
import { LastingWarning } from './lasting-warning.js';
import { areEnough, voterNames } from './voters.js';
import type { Backend } from '../backend.js';

/** Compares the voters, and this server's zoo.cfg, with the configuration in force. Every server has one. */
export class QuorumMonitor {
  readonly ownLines: readonly string[];
  readonly #ownFile: ReadonlyMap<string, ServerList>;
  readonly #fileWarning: LastingWarning;
  readonly #voterWarning: LastingWarning;
  /** The configuration for which there were enough voters. A leader never removes so many that this stops holding. */
  #enforced: bigint | undefined;
  readonly #awaitingVoters: (() => void)[] = [];
  #commitCheck: PendingAdminRequest | undefined;

  constructor(
    private readonly settings: Pick<Settings, 'ensemble' | 'serverId'>,
    env: Pick<Env, 'clock' | 'log'>,
    private readonly backend: Pick<Backend, 'channel' | 'consensusStatus' | 'changeVoters' | 'roundTripMs'>,
    private readonly configuration: () => EnsembleConfig,
  ) {
    this.ownLines = settings.ensemble?.servers.map(formatServerEntry) ?? [];
    this.#ownFile = new Map([[memberName(settings.serverId), serverListOf(this.ownLines)]]);
    this.#fileWarning = new LastingWarning(env);
    this.#voterWarning = new LastingWarning(env);
  }

  /** The names of the servers that are up, as far as this one knows. */
  get liveServers(): string[] {
    return this.backend.channel.view?.members.map(({ name }) => name) ?? [];
  }

  /** To the leader, on to a quorum and back: two round trips, and one for jitter. */
  get commitDelayMs(): number {
    return 3 * this.backend.roundTripMs();
  }

  /** False until the first leader has logged the server lines. */
  get hasConfiguration(): boolean {
    return this.configuration().lines.length > 0;
  }

  /** The configuration's version, unless a write could be committed on fewer disks than a majority of its participants. */
  get enforcedVersion(): bigint | undefined {
    if (this.#enforced !== this.configuration().version) this.review();
    return this.#enforced;
  }

  /** Why there are too few voters to serve, if so. */
  get whyTooFewVoters(): string | undefined {
    if (this.enforcedVersion !== undefined) return undefined;
    const { participants, isDynamic } = this.configuration();
    const { voters } = this.backend.consensusStatus();
    const absent = participants.filter((name) => !voters.includes(name));
    return (
      `Writes are held back. With the participants ${participants.join(', ')}, each must be on ${majorityOf(participants.length)} disks, ` +
      `and the voters are only ${voters.join(', ')}. Start ${absent.join(', ')}${isDynamic ? '' : ', or put the earlier server.N lines back'}.`
    );
  }

  /** Why this server's zoo.cfg has no effect, if so. */
  get heldBackEdit(): string | undefined {
    const configuration = this.configuration();
    const decidesByFiles =
      this.settings.ensemble && !configuration.isDynamic && configuration.lines.length > 0;
    return decidesByFiles ? describeDisagreement(this.#ownFile, configuration) : undefined;
  }

  review(): void {
    const { participants, version, isOverridden } = this.configuration();
    const isMet =
      !this.settings.ensemble ||
      isOverridden ||
      areEnough(voterNames(this.backend.consensusStatus()).length, participants);
    this.#enforced = isMet ? version : undefined;
  }

  /** Calls back once the voters are exactly the participants, and that is committed. */
  whenVotersMatch(matched: () => void): void {
    this.#awaitingVoters.push(matched);
    this.#checkVoters();
  }

  onHeartbeat(): void {
    if (!this.settings.ensemble) return;
    this.review();
    this.#checkVoters();
    const { leader, role } = this.backend.consensusStatus();
    // The leader warns about all servers' files itself.
    const isOursToSay = leader !== undefined && role !== 'leader';
    this.#fileWarning.update(isOursToSay ? this.heldBackEdit : undefined);
    // A restored server has no voters until it has founded its cluster.
    this.#voterWarning.update(leader === undefined ? undefined : this.whyTooFewVoters);
  }

  get #votersMatch(): boolean {
    const status = this.backend.consensusStatus();
    const { participants, isOverridden } = this.configuration();
    const live = this.liveServers;
    const due = participants.filter(
      (name) => !isOverridden || live.includes(name) || voterNames(status).includes(name),
    );
    return haveSameNames(voterNames(status), due) && !status.vacantSeats.some((name) => live.includes(name));
  }

  /** The status shows a change once it is in our log. A request to add a present voter is answered once that change has committed. */
  #checkVoters(): void {
    if (this.#awaitingVoters.length === 0) return;
    if (!this.#votersMatch) {
      this.#commitCheck?.cancel();
      this.#commitCheck = undefined;
      return;
    }
    const [name = ''] = this.backend.consensusStatus().voters;
    this.#commitCheck ??= this.backend.changeVoters({ kind: 'add', name }, (denial) => {
      this.#commitCheck = undefined;
      if (!denial && this.#votersMatch) for (const matched of this.#awaitingVoters.splice(0)) matched();
    });
  }
}
