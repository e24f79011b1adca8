import type { Address } from '../../lib/core/address.js';
import type { Layer, Stack } from '../../lib/core/layer.js';
import { standingIn, standingSchema, type Standing } from '../../lib/core/notice.js';
import { nullable } from '../../lib/core/schema.js';

const inquiry = { token: 'long', standing: nullable(standingSchema) } as const;

/** Both tell where their sender stands, so one exchange informs both ends. */
export const discoveryHeader = { ask: inquiry, answer: inquiry } as const;
export type DiscoveryHeader = typeof discoveryHeader;

/** A source of addresses to ask. It calls `found` once, now or later. */
export type Lookup = (found: (addresses: readonly Address[]) => void) => void;

interface Search {
  /** The lookups and inquiries that have not ended, by token. */
  readonly open: Set<number>;
  readonly complete: (() => void) | undefined;
}

/** What every kind of discovery shares: asks the addresses that `lookups` gives, and answers others. */
export function inquirer(
  stack: Stack<DiscoveryHeader>,
  lookups: () => readonly Lookup[],
): Layer<DiscoveryHeader> {
  const transport = stack.service('transport');
  const standing = (): Standing | null => (stack.view ? standingIn(stack.view) : null);
  let lastToken = 0;
  let awaited: Search | undefined;

  function begin({ open }: Search): number {
    open.add(++lastToken);
    return lastToken;
  }

  function end(token: number): void {
    const search = awaited;
    if (!search?.open.delete(token) || search.open.size > 0) return;
    awaited = undefined;
    search.complete?.();
  }

  function ask(search: Search, address: Address): void {
    const token = begin(search);
    const message = stack.compose(undefined, 'urgent', { type: 'ask', token, standing: standing() });
    transport.sendToAddress(address, message, () => end(token));
  }

  function search(complete?: () => void): void {
    const search: Search = { open: new Set(), complete };
    if (complete) awaited = search;
    const whole = begin(search);
    for (const lookup of lookups()) {
      const token = begin(search);
      lookup((addresses) => {
        for (const address of addresses) ask(search, address);
        end(token);
      });
    }
    stack.env.clock.atTurnEnd(() => end(whole));
  }

  return {
    services: { discovery: { search } },
    up({ sender }, { type, token, standing: theirs }) {
      if (type === 'ask') stack.send(sender, 'urgent', { type: 'answer', token, standing: standing() });
      stack.notify({ type: 'found', member: sender, standing: theirs });
      if (type === 'answer') end(token);
    },
  };
}
