import type { ResolverOptions } from 'node:dns';
import { lookup, Resolver } from 'node:dns/promises';
import { isIP, isIPv4, type LookupFunction } from 'node:net';
import { formatAddress } from '../core/address.js';
import type { DnsQuery, Network } from '../core/env.js';
import { SerialQueue } from '../util/serial-queue.js';
import { setTimeout } from '../util/real-time.js';
import { descriptorsLacking, makeRoomForSocket, refillReserve, withSpareDescriptor } from './descriptors.js';
import { hasOtherSources, listedAddresses, namesToTry, queryLimits } from './resolver-config.js';
import { SharedRequests } from './shared-requests.js';
import { describeNameFailure, noSuchName } from '../core/name-failures.js';
import { codeOf } from '../core/system-errors.js';

/*
 * getaddrinfo runs in libuv's pool and cannot be cancelled. It would wait behind the application's work, hold up that
 * work, and delay the process's exit. So this file follows getaddrinfo's rules, but uses c-ares on the event loop.
 */

export const QUERY_TIMEOUT_MS = 1000;
/** Errors after which the system's resolver would not hang either: a name server has answered, or there is none. */
const PROMPT_FAILURES = [
  'ENOTFOUND',
  'ENODATA',
  'ESERVFAIL',
  'EREFUSED',
  'ECONNREFUSED',
  'EBADNAME',
  'ENOTIMP',
  'EFORMERR',
];

type Records = { host: string; port?: number }[];

const lookups = new SharedRequests<string>();
const queries = new SharedRequests<Records[number]>();
/** Runs getaddrinfo calls one at a time, so that they never take more than one thread of libuv's pool. */
const systemLookups = new SerialQueue();

/** A new resolver has no cache, so a member that has just been registered is seen. */
function newResolver(options: ResolverOptions, unwanted: AbortSignal): Resolver {
  const resolver = withSpareDescriptor(() => new Resolver(options));
  unwanted.addEventListener('abort', () => resolver.cancel());
  return resolver;
}

/**
 * Empty if a server has answered without an address, and its errors are then added to `failures`. Rejects if no server
 * answers, since a later search domain might then give a wrong host.
 */
async function askNameServers(resolver: Resolver, name: string, failures: unknown[]): Promise<string[]> {
  makeRoomForSocket();
  const outcomes = await Promise.allSettled([resolver.resolve4(name), resolver.resolve6(name)]);
  refillReserve();
  const ips = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []));
  for (const outcome of ips.length > 0 ? [] : outcomes) {
    if (outcome.status === 'fulfilled') continue;
    if (!PROMPT_FAILURES.includes(codeOf(outcome.reason))) throw outcome.reason;
    failures.push(outcome.reason);
  }
  return ips;
}

/** c-ares reports a socket that it could not open as a server that it could not contact. */
const withTrueCause = (error: unknown): unknown =>
  codeOf(error) === 'ECONNREFUSED' && descriptorsLacking(1) > 0 ? { code: 'EMFILE' } : error;

/**
 * Asks getaddrinfo. It gives up after `timeoutMs`, so that a full pool cannot keep the name servers from being asked
 * again.
 */
function askSystem(host: string, unwanted: AbortSignal, timeoutMs: number): Promise<string[]> {
  return new Promise((resolve, reject) => {
    let isLate = false;
    setTimeout(() => {
      isLate = true;
      resolve([]);
    }, timeoutMs).unref();
    systemLookups
      .run(async () => (isLate || unwanted.aborted ? [] : lookup(host, { all: true })))
      .then((found) => resolve(found.map(({ address }) => address)), reject);
  });
}

async function resolveName(host: string, unwanted: AbortSignal): Promise<string[]> {
  const listed = listedAddresses(host);
  if (listed.length > 0) return [...new Set(listed)];
  // RFC 6761, section 6.3.
  if (/(^|\.)localhost\.?$/i.test(host)) return ['127.0.0.1', '::1'];
  const options = queryLimits();
  const resolver = newResolver(options, unwanted);
  const failures: unknown[] = [];
  for (const name of namesToTry(host)) {
    unwanted.throwIfAborted();
    const ips = await askNameServers(resolver, name, failures);
    if (ips.length > 0) return ips;
  }
  const ips = hasOtherSources() ? await askSystem(host, unwanted, options.timeout).catch(() => []) : [];
  if (ips.length > 0) return ips;
  // That a search domain lacks the name is normal, so any other failure says more.
  const others = failures.filter((error) => codeOf(error) !== 'ENOTFOUND');
  throw others.find((error) => codeOf(error) !== 'ENODATA') ?? others[0] ?? failures[0];
}

/** Also reads the short forms of IPv4, such as 0 and 127.1, as getaddrinfo does. */
function literalOf(host: string): string | undefined {
  if (isIP(host)) return host;
  const parsed =
    /^\d[\d.]*$/.test(host) && URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname : '';
  return isIPv4(parsed) ? parsed : undefined;
}

export function addressesOf(
  host: string,
  signal?: AbortSignal,
  failed?: (why: string) => void,
): Promise<string[]> {
  const literal = literalOf(host);
  if (literal !== undefined || host === '') return Promise.resolve(literal === undefined ? [] : [literal]);
  return lookups.ask(
    host,
    signal,
    (unwanted) => resolveName(host, unwanted),
    (error) => failed?.(describeNameFailure(host, withTrueCause(error))),
  );
}

export function resolveHost(...[host, done, signal]: Parameters<Network['resolve']>): void {
  let whyNone: string | undefined;
  void addressesOf(host, signal, (why) => (whyNone = why)).then((ips) => done(ips, whyNone));
}

/** In place of `dns.lookup`, for a socket that dials a name. */
export const lookupFor =
  (signal: AbortSignal): LookupFunction =>
  (host, { all }, found) =>
    resolveHost(
      host,
      (ips, whyNone = noSuchName(host)) => {
        const addresses = ips.map((address) => ({ address, family: isIP(address) }));
        const [first] = addresses;
        const failure = { code: 'ENOTFOUND', syscall: 'lookup' };
        if (!first) return found(Object.assign(new Error(whyNone), failure), []);
        makeRoomForSocket();
        found(null, all ? addresses : first.address, first.family);
      },
      signal,
    );

export function queryDns(...[query, done, signal]: Parameters<Network['queryDns']>): void {
  const { name, type, server } = query;
  let whyNone: string | undefined;
  const failed = (error: unknown): void => {
    whyNone = describeNameFailure(
      name,
      withTrueCause(error),
      `${type} record`,
      server && formatAddress(server),
    );
  };
  void queries
    .ask(JSON.stringify(query), signal, (unwanted) => recordsOf(query, unwanted), failed)
    .then((records) => done(records, whyNone));
}

async function recordsOf(query: DnsQuery, unwanted: AbortSignal): Promise<Records> {
  const resolver = newResolver({ timeout: QUERY_TIMEOUT_MS, tries: 1 }, unwanted);
  if (query.server) resolver.setServers([formatAddress(query.server)]);
  makeRoomForSocket();
  if (query.type === 'SRV')
    return (await resolver.resolveSrv(query.name)).map(({ name, port }) => ({ host: name, port }));
  return (await (query.type === 'A' ? resolver.resolve4(query.name) : resolver.resolve6(query.name))).map(
    (host) => ({ host }),
  );
}
