import { codeOf, describeHostLimit } from './system-errors.js';

/* Why a name gives no address, in whole sentences. */

export const noSuchName = (name: string): string =>
  `The name ${name} does not resolve: there is no such name. Check its spelling, and that its host or service exists and is up.`;

/** `server` is undefined for the system's own. */
const checkServer = (server: string | undefined): string =>
  server === undefined
    ? "Check this machine's DNS settings, and that a firewall lets port 53 through."
    : `Check that one runs at ${server}, and that a firewall lets it through.`;

export const nameServerSilent = (name: string, server?: string): string =>
  `The name ${name} cannot be looked up: the name server does not answer. ${checkServer(server)}`;

/** `error` is that of `node:dns`. `record` is what was asked for, such as "SRV record". */
export function describeNameFailure(
  name: string,
  error: unknown,
  record = 'address',
  server?: string,
): string {
  const code = codeOf(error);
  if (code === 'ENOTFOUND') return noSuchName(name);
  if (code === 'ENODATA')
    return `The name ${name} does not resolve: it exists, but has no ${record}. Check that its host or service is up.`;
  if (code === 'EBADNAME')
    return `The name ${name} does not resolve: it is not a valid host name. Correct it.`;
  if (['ETIMEOUT', 'ECONNREFUSED', 'EAI_AGAIN'].includes(code)) return nameServerSilent(name, server);
  const why = describeHostLimit(error) ?? `The name server answers with the error ${code}. Check its log.`;
  return `The name ${name} cannot be looked up. ${why}`;
}
