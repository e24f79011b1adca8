import { formatAddress, sameAddress } from '../core/address.js';
import type { UnreachableAddress } from '../core/services/transport.js';
import type { LayerStack } from '../stack/layer-stack.js';

const MOST_NAMED = 5;

function unreachable(stack: LayerStack): string | undefined {
  const members = stack.view?.members ?? [];
  const isMissing = ({ address }: UnreachableAddress): boolean =>
    !members.some((one) => sameAddress(one.address, address));
  const unreachableAddresses = stack.service('transport')?.unreachableAddresses().filter(isMissing) ?? [];
  if (unreachableAddresses.length === 0) return undefined;
  const places = new Map<string, string[]>();
  for (const { address, reason } of unreachableAddresses)
    places.set(reason, [...(places.get(reason) ?? []), formatAddress(address)]);
  const groups = Array.from(places, ([reason, all]) => {
    const more = all.length > MOST_NAMED ? ` and ${all.length - MOST_NAMED} more` : '';
    return `${all.sort().slice(0, MOST_NAMED).join(', ')}${more} (${reason.replace(/\.$/, '')})`;
  });
  const found =
    unreachableAddresses.length === 1
      ? '1 address of a peer but cannot reach it'
      : `${unreachableAddresses.length} addresses of peers but cannot reach them`;
  return `Found ${found} at ${groups.join(', or at ')}.`;
}

function waitsFor(stack: LayerStack): string {
  if (!stack.view) return 'This member has no view yet.';
  const consensus = stack.service('consensus');
  if (!consensus) return 'This member is fetching the state.';
  const { leader, appliedIndex, commitIndex } = consensus.status();
  if (leader === undefined) return consensus.whyLeaderless();
  return `This member is catching up with ${leader}, and has applied ${appliedIndex} of the ${commitIndex} entries that it knows of.`;
}

/** Why a member that has been told to connect is not ready, in whole sentences. */
export function whyNotReady(stack: LayerStack): string {
  if (!stack.started) return 'This member is opening its files and its port.';
  const dropped = stack.drops.latest();
  return [waitsFor(stack), unreachable(stack), dropped && `Lately it dropped ${dropped.replace(/\.?$/, '.')}`]
    .filter(Boolean)
    .join(' ');
}
