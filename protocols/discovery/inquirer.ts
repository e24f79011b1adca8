import { formatAddress, type Address } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import type { Layer, Stack } from '../../lib/core/layer.js';
import { standingIn, standingSchema, type Standing } from '../../lib/core/notice.js';
import { nullable } from '../../lib/core/schema.js';
import type { Discovery, Search } from '../../lib/core/services/discovery.js';
import type { Transport } from '../../lib/core/services/transport.js';

const inquiry = { token: 'long', standing: nullable(standingSchema) } as const;

/** Both tell where their sender stands, so one exchange informs both ends. */
export const discoveryHeader = { ask: inquiry, answer: inquiry } as const;
export type DiscoveryHeader = typeof discoveryHeader;

/** A source of addresses to ask. */
export interface Lookup {
  /** What is looked up, as an operator would know it. */
  readonly subject: string;
  readonly scope?: 'exhaustive' | 'multicast';
  /**
   * Calls `found` once, now or later, and before that may start further lookups. No addresses, as after a failure,
   * leave the subject unanswered.
   */
  run(found: (addresses: readonly Address[]) => void, also: (lookup: Lookup) => void): void;
}

/** A search whose answers have not all come by then is forgotten. */
const SEARCH_MS = 10_000;

interface Round {
  /** The lookups and inquiries that have not ended, by token. */
  readonly open: Map<number, string>;
  readonly asked: Address[];
  readonly refused: Address[];
  readonly beganAt: number;
  readonly complete: (() => void) | undefined;
}

export const portsFrom = ({ host, port }: Address, range: number): Address[] =>
  Array.from({ length: Math.min(range, 65535 - port) + 1 }, (_, offset) => ({ host, port: port + offset }));

/** What every kind of discovery shares: asks the addresses that `lookups` gives, and answers others. */
export class Inquirer {
  readonly layer: Layer<DiscoveryHeader>;
  readonly #transport: Transport;
  /** A stack may have several kinds. Each search goes through them all. */
  readonly #below: Discovery | undefined;
  #lastToken = 0;
  /** Those that somebody waits for, oldest first. */
  readonly #awaited = new Set<Round>();

  constructor(
    private readonly stack: Stack<DiscoveryHeader>,
    private readonly lookups: () => readonly Lookup[],
  ) {
    this.#transport = stack.service('transport');
    this.#below = stack.serviceIfAny('discovery');
    this.layer = {
      services: {
        discovery: { search: (complete) => this.#search(complete), ask: (address) => this.ask(address) },
      },
      up: ({ sender }, { type, token, standing }) => {
        if (type === 'ask') stack.send(sender, 'urgent', { type: 'answer', token, standing: this.#standing });
        stack.notify({ type: 'found', member: sender, standing });
        if (type === 'answer') this.#end(token);
      },
    };
  }

  get #standing(): Standing | null {
    return this.stack.view ? standingIn(this.stack.view) : null;
  }

  /** Asks an address that came to our notice outside a search. */
  ask(address: Address, token = 0, refused?: Address[]): void {
    const message = this.stack.compose(undefined, 'urgent', { type: 'ask', token, standing: this.#standing });
    this.#transport.sendToAddress(address, message, (hasRefused) => {
      if (hasRefused) refused?.push(address);
      this.#end(token);
    });
  }

  /** Leaves out what this member, bound as it is, cannot talk to. If that is all of them, it is a mistake. */
  reachable(source: string, addresses: readonly Address[]): Address[] {
    const { stack } = this;
    const reachable = addresses.filter(({ host }) => !this.#transport.whyUnreachable(host));
    const [first] = addresses;
    if (reachable.length > 0 || !first) return reachable;
    const message = `${source}, but ${this.#transport.whyUnreachable(first.host) ?? ''}.`;
    // A name that moves later must not stop a member that is serving.
    if (stack.view) stack.drop(`an address. ${message}`);
    else stack.fail(new QuorateError('BAD_OPTION', message));
    return [];
  }

  #search(complete: (() => void) | undefined): Search {
    const { clock } = this.stack.env;
    const round: Round = { open: new Map(), asked: [], refused: [], beganAt: clock.now(), complete };
    for (const old of this.#awaited) if (round.beganAt - old.beganAt > SEARCH_MS) this.#awaited.delete(old);
    if (complete) this.#awaited.add(round);
    const whole = this.#begin(round, '');
    const lookups = this.lookups();
    for (const lookup of lookups) this.#run(round, lookup);
    const end = (): void => this.#end(whole);
    const below = this.#below?.search(complete && end);
    if (!below) clock.atTurnEnd(end);
    return {
      unanswered: () =>
        [...new Set([...round.open.values(), ...(below?.unanswered() ?? [])])].filter(Boolean),
      asked: () => [...round.asked, ...(below?.asked() ?? [])],
      refused: () => [...round.refused, ...(below?.refused() ?? [])],
      isOpenEnded: lookups.some(({ scope }) => scope === 'multicast') || (below?.isOpenEnded ?? false),
      isExhaustive: lookups.every(({ scope }) => scope === 'exhaustive') && (below?.isExhaustive ?? true),
    };
  }

  #run(round: Round, lookup: Lookup): void {
    const token = this.#begin(round, lookup.subject);
    let isAnswered = lookup.scope === 'multicast';
    const also = (further: Lookup): void => {
      isAnswered = true;
      this.#run(round, further);
    };
    lookup.run((addresses) => {
      round.asked.push(...addresses);
      for (const address of addresses)
        this.ask(address, this.#begin(round, formatAddress(address)), round.refused);
      if (isAnswered || addresses.length > 0) this.#end(token);
    }, also);
  }

  #begin({ open }: Round, subject: string): number {
    open.set(++this.#lastToken, subject);
    return this.#lastToken;
  }

  #end(token: number): void {
    for (const round of this.#awaited) {
      if (!round.open.delete(token) || round.open.size > 0) continue;
      this.#awaited.delete(round);
      return round.complete?.();
    }
  }
}
