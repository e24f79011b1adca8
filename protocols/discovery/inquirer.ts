import type { Address } from '../../lib/core/address.js';
import { QuorateError } from '../../lib/core/errors.js';
import type { Layer, Stack } from '../../lib/core/layer.js';
import { standingIn, standingSchema, type Standing } from '../../lib/core/notice.js';
import { nullable } from '../../lib/core/schema.js';
import type { Discovery, Transport } from '../../lib/core/services.js';

const inquiry = { token: 'long', standing: nullable(standingSchema) } as const;

/** Both tell where their sender stands, so one exchange informs both ends. */
export const discoveryHeader = { ask: inquiry, answer: inquiry } as const;
export type DiscoveryHeader = typeof discoveryHeader;

/** A source of addresses to ask. It calls `found` once, now or later, and before that may start further ones. */
export type Lookup = (found: (addresses: readonly Address[]) => void, also: (lookup: Lookup) => void) => void;

interface Search {
  /** The lookups and inquiries that have not ended, by token. */
  readonly open: Set<number>;
  readonly complete: (() => void) | undefined;
}

/** A place that can never be said to have answered in full, such as a multicast group. */
export const openEnded: Lookup = () => undefined;

export const portsFrom = ({ host, port }: Address, range: number): Address[] =>
  Array.from({ length: Math.min(range, 65535 - port) + 1 }, (_, offset) => ({ host, port: port + offset }));

/** What every kind of discovery shares: asks the addresses that `lookups` gives, and answers others. */
export class Inquirer {
  readonly layer: Layer<DiscoveryHeader>;
  readonly #transport: Transport;
  /** A stack may have several kinds. Each search goes through them all. */
  readonly #below: Discovery | undefined;
  #lastToken = 0;
  #awaited: Search | undefined;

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
  ask(address: Address, token = 0): void {
    const message = this.stack.compose(undefined, 'urgent', { type: 'ask', token, standing: this.#standing });
    this.#transport.sendToAddress(address, message, () => this.#end(token));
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

  #search(complete: (() => void) | undefined): void {
    const search: Search = { open: new Set(), complete };
    if (complete) this.#awaited = search;
    const whole = this.#begin(search);
    const run = (lookup: Lookup): void => {
      const token = this.#begin(search);
      const found = (addresses: readonly Address[]): void => {
        for (const address of addresses) this.ask(address, this.#begin(search));
        this.#end(token);
      };
      lookup(found, run);
    };
    for (const lookup of this.lookups()) run(lookup);
    const end = (): void => this.#end(whole);
    if (this.#below) this.#below.search(complete && end);
    else this.stack.env.clock.atTurnEnd(end);
  }

  #begin({ open }: Search): number {
    open.add(++this.#lastToken);
    return this.#lastToken;
  }

  #end(token: number): void {
    const search = this.#awaited;
    if (!search?.open.delete(token) || search.open.size > 0) return;
    this.#awaited = undefined;
    search.complete?.();
  }
}
