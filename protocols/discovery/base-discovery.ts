import { formatAddress, type Address } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import { isLargeView } from '../../lib/core/group-size.js';
import type { Layer, Stack } from '../../lib/core/layer.js';
import { summaryOf, viewSummarySchema, type ViewSummary } from '../../lib/core/notice.js';
import { nullable } from '../../lib/core/schema.js';
import type { Discovery, Search } from '../../lib/core/services/discovery.js';
import type { Transport } from '../../lib/core/services/transport.js';
import { LookupFailures } from './lookup-failures.js';

const exchange = { requestId: 'long', viewSummary: nullable(viewSummarySchema) } as const;

/** The request and the response both describe their sender's view, so one exchange informs both ends. */
export const discoveryHeader = { ask: exchange, answer: exchange } as const;
export type DiscoveryHeader = typeof discoveryHeader;

/** A source of addresses to ask. */
export interface Lookup {
  /** What is looked up, as an operator would know it. */
  readonly subject: string;
  /** What `whyNotReady` says while a run takes seconds, in whole sentences. */
  readonly whySlow?: string;
  readonly scope?: 'exhaustive' | 'multicast';
  /**
   * Calls either `found` or `failed` once, now or later. Before that it may start further lookups with `addLookup`. If
   * it fails or finds no addresses, the subject stays unanswered.
   *
   * `failed` takes whole sentences that name the subject, the cause and the cure, and no password. They show in the
   * log, in `whyNotReady` and in the errors of calls that time out, until a run with this subject calls `found`.
   */
  run(
    found: (addresses: readonly Address[]) => void,
    addLookup: (lookup: Lookup) => void,
    failed: (reason: string) => void,
  ): void;
}

/** The id of a request to a multicast group. Members of the sender's own large view ignore it. */
export const TO_OUTSIDERS = -1;

/** A search whose answers have not all come by then is forgotten. */
const SEARCH_MS = 10_000;

interface PendingSearch {
  /** The subjects of the lookups and requests that have not ended, by request id. */
  readonly open: Map<number, string>;
  readonly asked: Address[];
  readonly refused: Address[];
  readonly beganAt: number;
  readonly complete: (() => void) | undefined;
  /** The addresses that are not asked. */
  readonly skipped: ReadonlySet<string>;
}

export const portsFrom = ({ host, port }: Address, range: number): Address[] =>
  Array.from({ length: Math.min(range, 65535 - port) + 1 }, (_, offset) => ({ host, port: port + offset }));

/**
 * What all discovery layers share. It sends a request to each address that `lookups` gives, and answers the requests of
 * others.
 */
export class BaseDiscovery {
  readonly layer: Layer<DiscoveryHeader>;
  /** A layer may also report here what fails outside a search, such as publishing its own address. */
  readonly failures: LookupFailures;
  readonly #transport: Transport;
  /** The next discovery layer below. A stack may have several, and each search uses them all. */
  readonly #below: Discovery | undefined;
  #lastRequestId = 0;
  /** The searches that have a `complete` callback, oldest first. */
  readonly #awaited = new Set<PendingSearch>();

  constructor(
    private readonly stack: Stack<DiscoveryHeader>,
    /** `isAwaited` is false for a routine search, on whose end nothing rests. */
    private readonly lookups: (isAwaited: boolean) => readonly Lookup[],
  ) {
    this.#transport = stack.service('transport');
    this.#below = stack.serviceIfAny('discovery');
    this.failures = new LookupFailures(stack.env.clock, stack.log);
    this.layer = {
      services: {
        discovery: {
          search: (complete) => this.#search(complete),
          ask: (address) => this.ask(address),
          failures: () => [...this.failures.current(), ...(this.#below?.failures?.() ?? [])],
        },
      },
      up: ({ sender }, { type, requestId, viewSummary }) => {
        const { view } = stack;
        const isInsider = isLargeView(view) && viewSummary?.viewId === view.id;
        if (type === 'ask' && requestId === TO_OUTSIDERS && isInsider) return;
        if (type === 'ask')
          stack.send(sender, 'urgent', { type: 'answer', requestId, viewSummary: this.#viewSummary });
        stack.notify({ type: 'found', member: sender, viewSummary });
        if (type === 'answer') this.#end(requestId);
      },
    };
  }

  get #viewSummary(): ViewSummary | null {
    return this.stack.view ? summaryOf(this.stack.view) : null;
  }

  /** Sends a request to one address. Outside a search, the request id is 0. */
  ask(address: Address, requestId = 0, refused?: Address[]): void {
    const message = this.stack.compose(undefined, 'urgent', {
      type: 'ask',
      requestId,
      viewSummary: this.#viewSummary,
    });
    this.#transport.sendToAddress(address, message, (hasRefused) => {
      if (hasRefused) refused?.push(address);
      this.#end(requestId);
    });
  }

  /**
   * Leaves out the addresses that cannot be reached from the bound one. If that is all of them, it reports a
   * configuration error.
   */
  reachable(source: string, addresses: readonly Address[]): Address[] {
    const { stack } = this;
    const reachable = addresses.filter(({ host }) => !this.#transport.whyUnreachable(host));
    const [first] = addresses;
    if (reachable.length > 0 || !first) return reachable;
    const message = `${source}, but ${this.#transport.whyUnreachable(first.host) ?? ''}.`;
    // A later change in DNS must not stop a member that is already running.
    if (stack.view) stack.drop(`an address. ${message}`);
    else stack.fail(new QuorateError('BAD_OPTION', message));
    return [];
  }

  #search(complete: (() => void) | undefined): Search {
    const { view, env } = this.stack;
    const { clock } = env;
    // A search that nobody awaits only looks for new members, and those of a large view are too many to ask in vain.
    const known = !complete && isLargeView(view) ? view.members : [];
    const skipped = new Set(known.map(({ address }) => formatAddress(address)));
    const search: PendingSearch = {
      open: new Map(),
      asked: [],
      refused: [],
      beganAt: clock.now(),
      complete,
      skipped,
    };
    for (const old of this.#awaited) if (search.beganAt - old.beganAt > SEARCH_MS) this.#awaited.delete(old);
    if (complete) this.#awaited.add(search);
    const whole = this.#begin(search, '');
    const lookups = this.lookups(complete !== undefined);
    for (const lookup of lookups) this.#run(search, lookup);
    const end = (): void => this.#end(whole);
    const below = this.#below?.search(complete && end);
    if (!below) clock.atTurnEnd(end);
    return {
      unanswered: () =>
        [...new Set([...search.open.values(), ...(below?.unanswered() ?? [])])].filter(Boolean),
      asked: () => [...search.asked, ...(below?.asked() ?? [])],
      refused: () => [...search.refused, ...(below?.refused() ?? [])],
      isOpenEnded: lookups.some(({ scope }) => scope === 'multicast') || (below?.isOpenEnded ?? false),
      isExhaustive: lookups.every(({ scope }) => scope === 'exhaustive') && (below?.isExhaustive ?? true),
    };
  }

  #run(search: PendingSearch, lookup: Lookup): void {
    const requestId = this.#begin(search, lookup.subject);
    let isAnswered = lookup.scope === 'multicast';
    const addLookup = (further: Lookup): void => {
      isAnswered = true;
      this.#run(search, further);
    };
    const found = (addresses: readonly Address[]): void => {
      this.failures.succeeded(lookup.subject);
      for (const address of addresses) {
        const subject = formatAddress(address);
        if (search.skipped.has(subject)) continue;
        search.asked.push(address);
        this.ask(address, this.#begin(search, subject), search.refused);
      }
      if (isAnswered || addresses.length > 0) this.#end(requestId);
    };
    this.failures.began(lookup.subject, lookup.whySlow);
    lookup.run(found, addLookup, (reason) => this.failures.failed(lookup.subject, reason));
  }

  #begin({ open }: PendingSearch, subject: string): number {
    open.set(++this.#lastRequestId, subject);
    return this.#lastRequestId;
  }

  #end(requestId: number): void {
    for (const search of this.#awaited) {
      if (!search.open.delete(requestId) || search.open.size > 0) continue;
      this.#awaited.delete(search);
      return search.complete?.();
    }
  }
}
