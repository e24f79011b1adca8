import type { PendingAdminRequest, AdminRequest } from '../../../core/services/consensus.js';
import type { Env } from '../../../core/env.js';
import type { LeaderServicePort } from '../../../core/services/replication.js';
import { configure } from '../../state/commands.js';
import type { EnsembleConfig } from '../../state/ensemble.js';
import {
  agreedLines,
  describeDisagreement,
  serverListOf,
  type ServerList,
} from '../ensemble/server-lists.js';
import { LastingWarning } from '../ensemble/lasting-warning.js';
import type { ServerReport } from './report.js';
import { voterNames, nextVoterChange } from '../ensemble/voters.js';
import type { Backend } from '../backend.js';

/** A server that runs reports at least four times in this. */
const SILENCE_MS = 1000;

interface Peer {
  readonly file: ServerList;
  readonly isCaughtUp: boolean;
  readonly heardAt: number;
}

/** For one term of a leader, keeps the configuration in line with the servers' files, and the voters in line with the configuration. */
export class Reconfigurator {
  readonly #peers = new Map<string, Peer>();
  readonly #fileWarning: LastingWarning;
  readonly #voterWarning: LastingWarning;
  #change: { readonly request: AdminRequest; readonly pending: PendingAdminRequest } | undefined;
  /** Since when we have been listening with no pause. Before that has lasted, silence says nothing. */
  #listeningSince = 0;
  #reviewedAt = -Infinity;

  constructor(
    private readonly backend: Pick<Backend, 'consensusStatus' | 'changeVoters'>,
    private readonly port: Pick<LeaderServicePort, 'proposeAsLeader'>,
    private readonly env: Pick<Env, 'clock' | 'log'>,
    private readonly reviewSoon: () => void,
  ) {
    this.#fileWarning = new LastingWarning(env);
    this.#voterWarning = new LastingWarning(env);
  }

  takeReport({ server, lines, isCaughtUp }: ServerReport): void {
    const known = this.#peers.get(server)?.file;
    const file = known?.lines.join() === lines.join() ? known : serverListOf(lines);
    this.#peers.set(server, { file, isCaughtUp, heardAt: this.env.clock.now() });
  }

  /** False if it has found a new configuration. */
  review(configuration: EnsembleConfig): boolean {
    const now = this.env.clock.now();
    if (now - this.#reviewedAt > SILENCE_MS) this.#listeningSince = now;
    this.#reviewedAt = now;
    for (const [name, { heardAt }] of this.#peers) if (now - heardAt > SILENCE_MS) this.#peers.delete(name);

    const status = this.backend.consensusStatus();
    const isFirst = configuration.lines.length === 0;
    // The first command fixes the machine's version. A server that has caught up has declared its own by then.
    const hasHeardAll = status.voters.every((name) =>
      isFirst ? this.#peers.get(name)?.isCaughtUp : this.#peers.has(name),
    );
    if (!hasHeardAll && now - this.#listeningSince < SILENCE_MS) return true;

    const files = new Map(
      configuration.isDynamic ? [] : Array.from(this.#peers, ([name, { file }]) => [name, file]),
    );
    const lines = agreedLines(files, configuration, voterNames(status));
    if (lines) {
      this.#requestChange(undefined);
      if (this.port.proposeAsLeader(configure(lines))) this.reviewSoon();
      return false;
    }
    this.#fileWarning.update(describeDisagreement(files, configuration));
    const running = [...this.#peers].filter(([, { isCaughtUp }]) => isCaughtUp).map(([name]) => name);
    if (!isFirst) this.#requestChange(nextVoterChange(status, configuration, running, status.leader ?? ''));
    return true;
  }

  end(): void {
    this.#requestChange(undefined);
  }

  /** A change that is no longer the next is given up, since it could leave too few voters by now. */
  #requestChange(request: AdminRequest | undefined): void {
    if (request?.kind !== this.#change?.request.kind || request?.name !== this.#change?.request.name) {
      this.#change?.pending.cancel();
      this.#change = request && {
        request,
        pending: this.backend.changeVoters(request, (denial) => {
          this.#change = undefined;
          if (denial) this.env.log.warn({}, `Could not change the voter ${request.name}. ${denial.message}`);
          else this.reviewSoon();
        }),
      };
    }
    const change = this.#change;
    this.#voterWarning.update(
      change &&
        `The voters are not yet those of the configuration. To ${change.request.kind === 'remove' ? 'remove' : 'add'} ${change.request.name}, the leader waits for ${change.pending.obstacle}.`,
    );
  }
}
