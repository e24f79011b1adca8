import { lookup, Resolver } from 'node:dns/promises';
import { formatAddress } from '../core/address.js';
import type { DnsQuery } from '../core/env.js';

export const QUERY_TIMEOUT_MS = 1000;

type Records = { host: string; port?: number }[];

/** Searches repeat faster than a slow server answers, and lookups share a small thread pool with the disk. */
function oneAtATime<T>(
  pending: Map<string, Promise<T[]>>,
  key: string,
  ask: () => Promise<T[]>,
): Promise<T[]> {
  const answer =
    pending.get(key) ??
    ask()
      .catch(() => [])
      .finally(() => pending.delete(key));
  pending.set(key, answer);
  return answer;
}

const lookups = new Map<string, Promise<string[]>>();
const queries = new Map<string, Promise<Records>>();

export const addressesOf = (host: string): Promise<string[]> =>
  oneAtATime(lookups, host, async () => (await lookup(host, { all: true })).map(({ address }) => address));

export const recordsOf = (query: DnsQuery): Promise<Records> =>
  oneAtATime(queries, JSON.stringify(query), async () => {
    // A new resolver has no cache, so a member that has just been registered is seen.
    const resolver = new Resolver({ timeout: QUERY_TIMEOUT_MS, tries: 1 });
    if (query.server) resolver.setServers([formatAddress(query.server)]);
    if (query.type === 'SRV')
      return (await resolver.resolveSrv(query.name)).map(({ name, port }) => ({ host: name, port }));
    return (await (query.type === 'A' ? resolver.resolve4(query.name) : resolver.resolve6(query.name))).map(
      (host) => ({ host }),
    );
  });
