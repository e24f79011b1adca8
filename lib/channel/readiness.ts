import { formatAddress, sameAddress } from '../core/address.js';
import type { UnreachableAddress } from '../core/services/transport.js';
import type { LayerStack } from '../stack/layer-stack.js';

type StackState = Pick<LayerStack, 'started' | 'view' | 'service' | 'drops'>;

const MAX_LISTED_ADDRESSES = 5;
const MAX_LISTED_LOOKUPS = 3;

function describeUnreachable(stack: StackState): string | undefined {
  const members = stack.view?.members ?? [];
  const isMissing = ({ address }: UnreachableAddress): boolean =>
    !members.some((one) => sameAddress(one.address, address));
  const unreachableAddresses = stack.service('transport')?.unreachableAddresses().filter(isMissing) ?? [];
  if (unreachableAddresses.length === 0) return undefined;
  const byReason = new Map<string, string[]>();
  for (const { address, reason } of unreachableAddresses)
    byReason.set(reason, [...(byReason.get(reason) ?? []), formatAddress(address)]);
  const groups = Array.from(byReason, ([reason, all]) => {
    const more = all.length > MAX_LISTED_ADDRESSES ? ` and ${all.length - MAX_LISTED_ADDRESSES} more` : '';
    return `${all.sort().slice(0, MAX_LISTED_ADDRESSES).join(', ')}${more} (${reason.replace(/\.$/, '')})`;
  });
  const found =
    unreachableAddresses.length === 1
      ? '1 address of a peer but cannot reach it'
      : `${unreachableAddresses.length} addresses of peers but cannot reach them`;
  return `Found ${found} at ${groups.join(', or at ')}.`;
}

function describeFailedLookups(stack: StackState): string[] {
  const failures = [...new Set(stack.service('discovery')?.failures?.())];
  const more = failures.length - MAX_LISTED_LOOKUPS;
  return more > 0
    ? [...failures.slice(0, MAX_LISTED_LOOKUPS), `The log has ${more} more of these.`]
    : failures;
}

function describeWait(stack: StackState): string {
  if (!stack.view) return 'This member has no view yet.';
  const consensus = stack.service('consensus');
  if (!consensus) return 'This member is fetching the state.';
  const { leader, appliedIndex, commitIndex } = consensus.status();
  if (leader === undefined) return consensus.whyLeaderless();
  if (appliedIndex < commitIndex)
    return `This member is catching up with ${leader}, and has applied ${appliedIndex} of the ${commitIndex} entries that it knows of.`;
  const step = consensus.awaitsPromotion() ? 'give it a vote' : 'open its session';
  return `This member waits for the leader, ${leader}, to ${step}. That takes a majority of the voters, and their disks.`;
}

/** Why a member that has been told to connect is not ready, in whole sentences. */
export function whyNotReady(stack: StackState): string {
  if (!stack.started) return 'This member is opening its files and its port.';
  const dropped = stack.drops.latest();
  const unreachable = describeUnreachable(stack);
  // A drop that has a reason after its colon may only repeat that of an address.
  const isNews = dropped && !unreachable?.includes(dropped.replace(/^.*?: |\.$/g, ''));
  return [
    describeWait(stack),
    ...describeFailedLookups(stack),
    stack.service('transport')?.problem?.(),
    ...(stack.service('transport')?.doubts?.() ?? []),
    unreachable,
    isNews && `Lately it dropped ${dropped.replace(/\.?$/, '.')}`,
  ]
    .filter(Boolean)
    .join(' ');
}
