import { isIP } from 'node:net';
import type { Address } from '../../../lib/core/address.js';
import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import { SERVICE_ACCOUNT_FILES, type Kubernetes } from '../../../lib/core/kubernetes.js';
import type { OptionsOf } from '../../../lib/core/layer.js';
import { option } from '../../../lib/core/options.js';

const HTTPS_PORT = 443;
const portOption = () => option.integer({ min: 1, max: 65535 });

const NAMESPACE = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;
const NAMESPACE_RULE = "is not a namespace's name: use up to 63 lower-case letters, digits and hyphens";

export const apiOptions = {
  labels: option
    .text()
    .optional()
    .describe(
      "A label selector for the members' pods, such as `app=shop`. By default, every pod of the namespace is asked.",
    ),
  namespace: option
    .text()
    .refine((name) => NAMESPACE.test(name), { error: NAMESPACE_RULE })
    .optional()
    .describe("The namespace of the members' pods. By default, it is this pod's own."),
  api_host: option
    .text()
    .optional()
    .describe("The API server's IP address or name. By default, it is `KUBERNETES_SERVICE_HOST`."),
  api_port: portOption()
    .optional()
    .describe("The API server's HTTPS port. By default, it is `KUBERNETES_SERVICE_PORT`, or else 443."),
  token_file: option
    .text()
    .default(SERVICE_ACCOUNT_FILES.token)
    .describe('The file with the bearer token. It is read again for each request.'),
  ca_file: option
    .text()
    .default(SERVICE_ACCOUNT_FILES.ca)
    .describe(
      "The file with the authorities of the API server's certificate. It too is read for each request.",
    ),
};

export type ApiOptions = OptionsOf<typeof apiOptions>;

/** Which pods to list, and where. */
export interface ApiSettings {
  readonly server: Address;
  readonly namespace: string;
  readonly labels: string | undefined;
  readonly tokenFile: string;
  readonly caFile: string;
}

const badOption = (message: string, cause?: unknown) => new QuorateError('BAD_OPTION', message, { cause });

function readMounted(kubernetes: Kubernetes, path: string, setting: keyof ApiOptions): string {
  const cure = `Set automountServiceAccountToken to true for this pod, or correct KUBE_PING's ${setting}.`;
  let text: string;
  try {
    text = kubernetes.readFile(path).trim();
  } catch (cause) {
    const { code } = cause as { code?: string };
    const cures: Record<string, string> = {
      ENOENT: ` ${cure}`,
      EACCES: " Set fsGroup in the pod's securityContext, so that this user may read it.",
    };
    throw badOption(`KUBE_PING cannot read ${path}: ${messageOf(cause)}.${cures[code ?? ''] ?? ''}`, cause);
  }
  if (text === '') throw badOption(`KUBE_PING finds ${path} empty. ${cure}`);
  return text;
}

/** Kubernetes replaces both files while the pod runs. */
export function readCredentials(
  kubernetes: Kubernetes,
  { tokenFile, caFile }: ApiSettings,
): { token: string; ca: string } {
  const token = readMounted(kubernetes, tokenFile, 'token_file');
  if (!/^[!-~]+$/.test(token))
    throw badOption(`${tokenFile} holds more than a token. Correct KUBE_PING's token_file.`);
  return { token, ca: readMounted(kubernetes, caFile, 'ca_file') };
}

function serverOf(kubernetes: Kubernetes, options: ApiOptions): Address {
  const host = options.api_host ?? kubernetes.variable('KUBERNETES_SERVICE_HOST');
  if (!host) {
    throw badOption(
      'KUBE_PING finds no API server, because KUBERNETES_SERVICE_HOST is not set. Run this program in a pod, ' +
        "or set KUBE_PING's api_host. Outside Kubernetes, use another kind of discovery.",
    );
  }
  const bare = host.replace(/^\[(.*)\]$/, '$1');
  if (!isIP(bare) && !/^[\w.-]+$/.test(bare))
    throw badOption("KUBE_PING's api_host must be only a name or an IP address. Give the port as api_port.");
  const given = options.api_port ?? (kubernetes.variable('KUBERNETES_SERVICE_PORT') || HTTPS_PORT);
  const { data: port } = portOption().safeParse(given);
  if (port === undefined)
    throw badOption(`KUBERNETES_SERVICE_PORT="${given}" is no port. Set KUBE_PING's api_port.`);
  return { host: bare, port };
}

/** Fills in what the options leave out, from the pod's variables and files. Throws if no request could succeed. */
export function settingsOf(kubernetes: Kubernetes, options: ApiOptions): ApiSettings {
  const settings = {
    server: serverOf(kubernetes, options),
    namespace: options.namespace ?? readMounted(kubernetes, SERVICE_ACCOUNT_FILES.namespace, 'namespace'),
    labels: options.labels,
    tokenFile: options.token_file,
    caFile: options.ca_file,
  };
  readCredentials(kubernetes, settings);
  return settings;
}
