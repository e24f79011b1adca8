import { formatAddress } from '../../../lib/core/address.js';
import { messageOf } from '../../../lib/core/errors.js';
import type { KubernetesResponse } from '../../../lib/core/kubernetes.js';
import { HIDDEN } from '../../../lib/core/secret.js';
import { codeOf } from '../../../lib/core/system-errors.js';
import { printable } from '../../../lib/util/printable.js';
import { parseJson } from './pod-page.js';
import type { ApiSettings } from './settings.js';

/* Why a request for pods failed, in whole sentences with the cause and the cure. */

const MAX_QUOTED = 300;

export const theServer = ({ server }: ApiSettings): string =>
  `The Kubernetes API server at ${formatAddress(server)}`;

export const CHECK_THE_WAY = 'Check that it is up, and that no NetworkPolicy keeps this pod from it.';

/** The message of a Status object. A proxy may repeat the request's headers in it. */
function messageIn(body: string, token: string): string {
  const { message } = (parseJson(body) ?? {}) as { message?: unknown };
  return typeof message === 'string' ? printable(message.replaceAll(token, HIDDEN).slice(0, MAX_QUOTED)) : '';
}

function describeForbidden({ namespace }: ApiSettings, message: string): string {
  const [, account] = /system:serviceaccount:([a-z\d-]+:[a-z\d.-]+)/.exec(message) ?? [];
  const who = account ? `The service account ${account}` : "This pod's service account";
  return (
    `${who} lacks the permission to "list" "pods" in the namespace ${namespace} (403 Forbidden). Grant it with ` +
    `"kubectl -n ${namespace} create role list-pods --verb=list --resource=pods" and "kubectl -n ${namespace} ` +
    `create rolebinding list-pods --role=list-pods --serviceaccount=${account ?? 'NAMESPACE:NAME'}".` +
    (account || !message ? '' : ` The API server says: ${message}`)
  );
}

export function describeStatus(
  settings: ApiSettings,
  { status, body }: KubernetesResponse,
  token: string,
): string {
  const message = messageIn(body, token);
  if (status === 403) return describeForbidden(settings, message);
  const cures: Record<number, string> = {
    400: `Correct the label selector "${settings.labels ?? ''}".`,
    401: `It does not accept the token in ${settings.tokenFile}. Check that the token is renewed, and that its service account exists.`,
  };
  const isPassing = status >= 500 || status === 429 || status === 410;
  const cure = cures[status] ?? (isPassing ? 'This member will ask again.' : CHECK_THE_ADDRESS);
  return `${theServer(settings)} answers a request for pods with status ${status}${message && ` (${message})`}. ${cure}`;
}

export const CHECK_THE_ADDRESS = "Check KUBE_PING's api_host and api_port, and any proxy in between.";

function cureFor(code: string, { caFile }: ApiSettings): string {
  if (code === 'EMFILE' || code === 'ENFILE') return 'This process is out of file descriptors.';
  if (code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID')
    return "Check the dates of its certificate, and this machine's clock.";
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return "Set KUBE_PING's api_host to a name that its certificate has.";
  if (/CERT|SIGNATURE/.test(code)) return `No authority in ${caFile} has signed its certificate.`;
  return /^(ENOTFOUND|EPROTO|HPE_.*|)$/.test(code) ? CHECK_THE_ADDRESS : CHECK_THE_WAY;
}

export function describeError(settings: ApiSettings, error: unknown): string {
  const code = codeOf(error);
  const cause = printable(messageOf(error).trim().slice(0, MAX_QUOTED)) || code;
  return `${theServer(settings)} gave no list of pods: ${cause}. ${cureFor(code, settings)}`;
}
