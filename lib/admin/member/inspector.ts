import type { LayerStack } from '../../stack/layer-stack.js';
import type { ChannelStatus } from '../../channel/types.js';
import { jsonValue, optionFacts } from '../../config/model/option-facts.js';
import type { Address } from '../../core/address.js';
import type { Env } from '../../core/env.js';
import type { ConfiguredLayer } from '../../core/layer.js';
import { HIDDEN } from '../../core/secret.js';
import type { ConsensusHistograms } from '../../core/services/consensus.js';
import { version } from '../../core/version.js';
import type { View } from '../../core/view.js';
import type { StatusReporter } from '../../machines/machine-client.js';
import { lazyImport } from '../../runtime/lazy-import.js';
import type { Histogram } from '../../util/histogram.js';
import type { Overview } from '../client/overview.js';
import type { Report } from '../protocol/report.js';
import { EventLoopDelay } from './event-loop-delay.js';

const importSurvey = lazyImport(() =>
  Promise.all([
    import('../../wire/caller-credentials.js'),
    import('../client/overview.js'),
    import('../client/survey.js'),
  ]),
);

const PEER_TIMEOUT_MS = 1500;
/** However many are watching, the other members are asked no more often than this. */
const FRESH_MS = 500;

/** The key under which a channel has its `Inspector`. */
export const inspector = Symbol.for('quorate.inspector');

/** What the channel tells of itself. */
interface ChannelFacts {
  status(): ChannelStatus;
  leaderChanges(): number;
  reporter(): StatusReporter | undefined;
}

export interface LayerListing {
  readonly name: string;
  readonly options: Record<string, unknown>;
  /** For the options that are durations or sizes. */
  readonly units: Record<string, 'ms' | 'bytes'>;
}

const UNITS: Partial<Record<string, 'ms' | 'bytes'>> = { duration: 'ms', size: 'bytes' };

function listingOf({ definition, options }: ConfiguredLayer): LayerListing {
  const listing: LayerListing = { name: definition.name, options: {}, units: {} };
  for (const { name, type } of optionFacts(definition)) {
    if (options[name] === undefined) continue;
    listing.options[name] = type?.kind === 'secrets' ? HIDDEN : jsonValue(type, options[name]);
    const unit = type && UNITS[type.kind];
    if (unit) listing.units[name] = unit;
  }
  return listing;
}

/** Those of consensus are missing on a stack that has none. */
export type Histograms = Partial<ConsensusHistograms> & { readonly eventLoop: Histogram };

/** All that an operator can see of one member, and of the cluster from there. */
export class Inspector {
  readonly eventLoopDelay: EventLoopDelay;
  readonly #openedAt: number;
  #latest: { overview: Promise<Overview>; askedAt: number; staleAt: number } | undefined;
  /** By name: the members of the view, and the voters that have left it. */
  #addresses = new Map<string, Address>();
  #layers: LayerListing[] | undefined;

  constructor(
    private readonly env: Env,
    private readonly stack: Pick<
      LayerStack,
      'started' | 'view' | 'service' | 'sent' | 'received' | 'supervisor'
    >,
    private readonly configured: readonly ConfiguredLayer[],
    private readonly channel: ChannelFacts,
  ) {
    this.#openedAt = env.clock.now();
    this.eventLoopDelay = new EventLoopDelay(stack.supervisor.env.clock);
  }

  /** Set if a server is built on this member. */
  get reporter(): StatusReporter | undefined {
    return this.channel.reporter();
  }

  get isLive(): boolean {
    return !this.stack.supervisor.stopped;
  }

  noteView({ members }: View): void {
    const voters = this.stack.service('consensus')?.status().voters ?? [];
    this.#addresses = new Map([
      ...[...this.#addresses].filter(([name]) => voters.includes(name)),
      ...members.map(({ name, address }) => [name, address] as const),
    ]);
  }

  report(): Report {
    const { stack, reporter: server } = this;
    const status = this.channel.status();
    const { view, voters = [] } = status;
    const whyNotReady = server ? server.whyNotReady() : status.whyNotReady;
    const isRunning = stack.started && this.isLive;
    // Otherwise `whyNotReady` has it.
    const ofTransport = status.ready ? stack.service('transport')?.problem?.() : undefined;
    return {
      ...status,
      version,
      project: stack.service('transport')?.project,
      view: view && { id: view.id, members: [...view.members] },
      hints: isRunning ? this.#hints(voters) : [],
      absentVoters: voters.flatMap((name) => {
        const address = this.#addresses.get(name);
        return address && !view?.members.some((member) => member.name === name) ? [{ name, address }] : [];
      }),
      ...this.#settings(),
      ready: whyNotReady === undefined,
      whyNotReady,
      problem: server?.problem() ?? (ofTransport && `At ${status.name}: ${ofTransport}`),
      role: server?.role() ?? status.role,
      followers: (isRunning ? stack.service('consensus')?.followers() : undefined) ?? [],
      canVote: isRunning ? stack.service('consensus')?.canVote() : undefined,
      uptimeMs: Math.round(this.env.clock.now() - this.#openedAt),
      sent: structuredClone(stack.sent),
      received: structuredClone(stack.received),
      leaderChanges: this.channel.leaderChanges(),
    };
  }

  histograms(): Histograms {
    const histograms = this.stack.service('consensus')?.histograms;
    return { ...histograms, eventLoop: this.eventLoopDelay.histogram };
  }

  /** The stack's layers with their options, bottom first. */
  layers(): LayerListing[] {
    return (this.#layers ??= this.configured.map(listingOf));
  }

  /** Asks the other members as a tool would, with this member's own credentials. `ageMs` counts from the asking. */
  async overview(): Promise<Overview & { ageMs: number }> {
    const { clock } = this.env;
    if (!this.#latest || clock.now() >= this.#latest.staleAt) {
      const overview = this.#survey().finally(() => (latest.staleAt = clock.now() + FRESH_MS));
      const latest = (this.#latest = { overview, askedAt: clock.now(), staleAt: Infinity });
    }
    const { overview, askedAt } = this.#latest;
    return { ...(await overview), ageMs: Math.round(clock.now() - askedAt) };
  }

  async #survey(): Promise<Overview> {
    const { env } = this;
    // Only the status page asks, and most members serve none.
    const [{ credentialsOf }, { overviewOf }, { survey }] = await importSurvey();
    const credentials = await credentialsOf(env.disk, this.configured[0]?.options ?? {});
    return overviewOf(await survey({ env, credentials, timeoutMs: PEER_TIMEOUT_MS }, [], this.report()));
  }

  /** What decides the advice for a lost quorum. */
  #settings(): Pick<Report, 'security' | 'storage' | 'onQuorumLoss'> {
    const [transport, consensus] = [this.stack.service('transport'), this.stack.service('consensus')];
    const primary = this.configured.find(({ definition }) => definition.provides?.includes('primary'));
    const ownStorage = consensus?.directory === undefined ? 'memory' : 'disk';
    return {
      security: transport?.isProtected
        ? this.configured[0]?.options.tls_cert
          ? 'tls'
          : 'secret'
        : undefined,
      storage: consensus && (consensus.livesInSharedDirectory() ? 'shared' : ownStorage),
      onQuorumLoss: primary?.options.on_quorum_loss as string | undefined,
    };
  }

  /** Further addresses for a tool to ask. A voter that this member cannot reach may still answer the tool. */
  #hints(voters: readonly string[]): Address[] {
    const { stack } = this;
    const members = stack.view?.members ?? [];
    if (stack.view && voters.every((voter) => members.some(({ name }) => name === voter))) return [];
    const others = [
      ...(stack.service('link')?.peers() ?? []),
      ...(stack.service('transport')?.unreachableAddresses() ?? []),
    ];
    return others.map(({ address }) => address);
  }
}
