import { endOf } from '../core/services/consensus.js';
import { QuorateError } from '../core/errors.js';
import type { Member } from '../core/member.js';
import type { Context } from './context.js';
import { canFollow } from './lineage.js';
import type { CommonHeader, Sender } from './messages.js';
import { whyOutranked } from './precedence.js';
import { RecordKind } from './records.js';

/** A member with no leader seeks none for this long after it has heard a cluster that outranks its own. */
const OUTRANKED_MS = 5000;
/** A member that has lost stays this long at most, so that its peers and the rival learn of it. */
const LINGER_MS = 3000;

const SAVE_DATA = 'To save it, run "quorate backup --local"';

/** The error of a member whose directory says that its cluster lost to a rival. */
export const rivalError = (reason: string): QuorateError =>
  new QuorateError(
    'RIVAL_CLUSTER',
    `${reason} This member's data is untouched. To join the other cluster, empty its data directory. ${SAVE_DATA}, after removing the file "stopped" from that directory and starting the member where it cannot reach the other.`,
  );

type Parts = Pick<
  Context,
  | 'stack'
  | 'scope'
  | 'link'
  | 'options'
  | 'storage'
  | 'history'
  | 'applier'
  | 'machines'
  | 'leaderClock'
  | 'seated'
  | 'lineage'
  | 'isVoter'
  | 'isOnlyVoter'
  | 'committedRevision'
  | 'state'
  | 'from'
  | 'send'
>;

export interface RivalryEvents {
  /** This member must neither lead nor follow any more. */
  stopped(): void;
}

/** When two clusters of one name meet, sees to it that at most one goes on serving, and that no token falls. */
export class Rivalry {
  /** Why this member has stopped serving for good. */
  error: QuorateError | undefined;
  #reason = '';
  #outrankedAt = -Infinity;
  #outrankedBy = '';
  #isMarked = false;
  #mayEnd = false;
  #requiredFloor = 0;
  /** Only this member has stopped, and its cluster goes on. */
  #isAlone = false;
  /** The cluster whose log this member has begun to copy from nothing. */
  #source: string | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly events: RivalryEvents,
  ) {}

  /** It has got only as far as an ancestor of the cluster that it is joining, and is no member of that ancestor. */
  get isCopying(): boolean {
    if (this.#source === undefined) return false;
    const { history, isVoter } = this.parts;
    if (isVoter || history.voters?.clusterId === this.#source) this.#source = undefined;
    return this.#source !== undefined;
  }

  /** Call it for each message from the leader, before that is handled. */
  heardFromLeader({ lineage }: Sender): void {
    if (this.isCopying || !this.parts.history.voters) this.#source = lineage.clusterId;
  }

  get isOutranked(): boolean {
    return this.error !== undefined || this.parts.stack.env.clock.now() - this.#outrankedAt < OUTRANKED_MS;
  }

  /** Why this member seeks no leader, if another cluster is the reason. */
  get whyYielding(): string | undefined {
    if (this.error || !this.isOutranked) return this.error?.message;
    return `${this.#outrankedBy} This member seeks no leader, and still holds its data. ${this.#cure}`;
  }

  /** For a member that stays open. */
  get #cure(): string {
    const step = this.parts.options.storage === 'memory' ? 'restart it' : 'empty its data directory';
    return `${SAVE_DATA}. To join the other cluster, ${step}.`;
  }

  get summary(): CommonHeader<'summary'>['cluster'] {
    const { lineage, state, leaderClock, machines, applier, history } = this.parts;
    const { voters } = history;
    if (!voters || !lineage.established || this.isCopying) return null;
    return {
      hasLeader: state.leader() !== undefined,
      foundedAt: voters.foundedAt,
      bornAt: voters.bornAt,
      ancestors: voters.ancestors,
      tokenFloor: history.votersAt(applier.applied)?.tokenFloor ?? voters.foundedAt,
      time: leaderClock.estimate(),
      lastCommand: machines.lastCommandIndex(),
      isApplied: !this.#mayHaveUnappliedCommands(),
    };
  }

  /** What the log's token floor must still be raised to. It is asked of each leader until it has been applied. */
  get wantedTokenFloor(): number | undefined {
    const { history, applier } = this.parts;
    const applied = history.votersAt(applier.applied)?.tokenFloor ?? 0;
    return this.#requiredFloor > applied && !this.error ? this.#requiredFloor : undefined;
  }

  requireTokenFloor(floor: number): void {
    this.#requiredFloor = Math.max(this.#requiredFloor, floor);
  }

  /**
   * Only a lone voter can change its seats, so one that lacks such a change has gone back to an older copy. If it has
   * led meanwhile, it is a second cluster under the same id, and stops. True if the message must not be heeded.
   */
  isFromOtherBranch({ name }: Member, from: Sender): boolean {
    const { seated, isOnlyVoter, state, stack } = this.parts;
    if (!seated || from.lineage.clusterId !== seated.clusterId) return false;
    if (from.leadsAlone) return from.revision < this.parts.committedRevision;
    if (!isOnlyVoter || from.revision <= seated.revision || state.leader() !== stack.name) return false;
    this.#isAlone = true;
    this.stop(
      `This member has served as the only voter, but ${name} knows of voters that were added since. Its data directory must have gone back to an older copy.`,
    );
    return true;
  }

  isRival({ lineage: theirs }: Sender): boolean {
    const { lineage, seated } = this.parts;
    return theirs.established && theirs.clusterId !== lineage.clusterId && seated !== undefined;
  }

  onSummary(sender: Member, { from, cluster: theirs, hasStopped }: CommonHeader<'summary'>): void {
    const { lineage, history, link, stack } = this.parts;
    const ours = this.summary;
    if (!ours || !theirs || !this.isRival(from)) return;
    if (this.error) return theirs.tokenFloor > ours.tokenFloor ? this.#end() : undefined;
    // It will take us along, and nothing is lost by that.
    if (canFollow(lineage, history.log.last, from.lineage) && link.accepts(sender)) return;

    const why = hasStopped
      ? undefined
      : whyOutranked({ ...ours, lineage }, { ...theirs, lineage: from.lineage });
    if (!why) {
      if (theirs.tokenFloor >= ours.tokenFloor)
        this.requireTokenFloor(Math.max(theirs.tokenFloor + 1, theirs.time));
      return;
    }
    const meeting = `Two clusters named "${stack.cluster}" have met. ${sender.name} belongs to ${from.lineage.clusterId}, which goes on because it ${why}.`;
    if (ours.hasLeader) return this.stop(`${meeting} This one, ${lineage.clusterId}, has stopped serving.`);
    this.#outrankedAt = stack.env.clock.now();
    this.#outrankedBy = meeting;
  }

  stop(reason: string): void {
    const { options, stack, scope, storage, link, machines } = this.parts;
    if (this.error) return;
    this.#reason = reason;
    if (options.storage === 'memory') {
      // The member stays open, because its memory is the only place where the data is.
      this.error = new QuorateError(
        'RIVAL_CLUSTER',
        `${reason} This member still holds its data. ${this.#cure}`,
      );
      stack.log.error({}, this.error.message);
    } else {
      this.error = rivalError(reason);
      // Otherwise it would serve again after a restart, until it met the rival again.
      storage.stopMark.write(Buffer.from(reason), () => {
        this.#isMarked = true;
        if (this.#mayEnd) this.#end();
      });
      scope.env.clock.after(this.#isAlone ? 0 : LINGER_MS, () => this.#end());
    }
    this.events.stopped();
    machines.stop(this.error);
    for (const peer of link.peers()) this.remind(peer);
  }

  /** Tells a member of our cluster that the cluster has stopped. */
  remind(peer: Member): void {
    if (!this.#isAlone) this.parts.send(peer, { type: 'stop', from: this.parts.from, reason: this.#reason });
  }

  #mayHaveUnappliedCommands(): boolean {
    const { history, applier, machines } = this.parts;
    for (let index = applier.applied; index < history.log.last.index;) {
      const record = history.log.recordAt(index + 1);
      if (!record || (record.kind === RecordKind.commands && machines.hasCommands(record))) return true;
      index = endOf(record);
    }
    return false;
  }

  #end(): void {
    this.#mayEnd = true;
    if (this.#isMarked) this.parts.stack.fail(this.error);
  }
}
