import { sameAddress } from '../core/address.js';
import {
  SERVICE_ACCOUNT_FILES,
  type Kubernetes,
  type KubernetesRequest,
  type KubernetesResponse,
} from '../core/kubernetes.js';
import type { SimulatedProcess } from './process.js';

/** A pod that the simulated API server lists. */
export interface SimulatedPod {
  /** Its IP addresses, the primary first. None until its node has reported them. */
  readonly ips: readonly string[];
  /** Its labels. */
  readonly labels?: Readonly<Record<string, string>>;
  /** By default, it is `default`, which is also every member's own namespace. */
  readonly namespace?: string;
  /** By default, it is `Running`. */
  readonly phase?: 'Pending' | 'Running' | 'Succeeded' | 'Failed' | 'Unknown';
  /** False while it waits for a node. */
  readonly isScheduled?: boolean;
}

/** The Kubernetes API server that every simulated host sees. Set its fields to change it. */
export interface SimulatedKubernetes {
  /** The pods, by name. The scenario writes them: opening a member makes none. */
  readonly pods: Map<string, SimulatedPod>;
  /** The environment variables of every host. */
  readonly variables: Map<string, string>;
  /** The service account's files on every host, by path. */
  readonly files: Map<string, string>;
  /** The only token that the server accepts. */
  token: string;
  /** Whether the service account may list pods. */
  mayList: boolean;
  /** How long a response takes. With `Infinity`, none comes. */
  delayMs: number;
  /** Sees each request. It may give a response or an error in place of the server's. */
  intercept:
    ((request: KubernetesRequest, host: string) => KubernetesResponse | Error | undefined) | undefined;
}

const SERVER = { host: '10.96.0.1', port: 443 };
const NAMESPACE = 'default';
const CA = 'the simulated authority';

const refusal = (status: number, message: string): KubernetesResponse => ({
  status,
  body: JSON.stringify({ kind: 'Status', status: 'Failure', message, code: status }),
});

/** Knows `key=value`, `key!=value`, `key` and `!key`. Undefined for any other selector. */
function matcherOf(selector: string): ((pod: SimulatedPod) => boolean) | undefined {
  const tests: ((labels: Readonly<Record<string, string>>) => boolean)[] = [];
  for (const term of selector === '' ? [] : selector.split(',')) {
    const [, not, key, operator, value] =
      /^\s*(!?)([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*))?\s*$/.exec(term) ?? [];
    if (key === undefined || (not && operator)) return undefined;
    tests.push((labels) =>
      operator ? (labels[key] === value) !== (operator === '!=') : Object.hasOwn(labels, key) === !not,
    );
  }
  return ({ labels = {} }) => tests.every((test) => test(labels));
}

const podObject = ([name, { ips, phase = 'Running', isScheduled = true }]: [string, SimulatedPod]) => ({
  metadata: { name },
  spec: isScheduled ? { nodeName: 'node' } : {},
  status: { phase, podIP: ips[0], podIPs: ips.map((ip) => ({ ip })) },
});

/** Answers requests for lists of pods, with labels and pages. */
export class SimulatedApiServer implements SimulatedKubernetes {
  readonly pods = new Map<string, SimulatedPod>();
  token = 'the-simulated-token';
  mayList = true;
  delayMs = 5;
  intercept: SimulatedKubernetes['intercept'];
  readonly variables = new Map([
    ['KUBERNETES_SERVICE_HOST', SERVER.host],
    ['KUBERNETES_SERVICE_PORT', String(SERVER.port)],
  ]);
  readonly files = new Map<string, string>([
    [SERVICE_ACCOUNT_FILES.token, this.token],
    [SERVICE_ACCOUNT_FILES.ca, CA],
    [SERVICE_ACCOUNT_FILES.namespace, NAMESPACE],
  ]);
  readonly #open = new Set<{ readonly process: SimulatedProcess }>();

  of(process: SimulatedProcess): Kubernetes {
    return {
      variable: (name) => this.variables.get(name),
      readFile: (path) => {
        const text = this.files.get(path);
        if (text !== undefined) return text;
        throw Object.assign(new Error(`ENOENT: no such file or directory, open '${path}'`), {
          code: 'ENOENT',
        });
      },
      get: (request, signal) => this.#get(process, request, signal),
    };
  }

  /** The requests of a process that have not ended. */
  handlesOf(process: SimulatedProcess): number {
    return [...this.#open].filter((request) => request.process === process).length;
  }

  #get(
    process: SimulatedProcess,
    request: KubernetesRequest,
    signal: AbortSignal,
  ): Promise<KubernetesResponse> {
    // Answered at once and delivered later, so that a slow answer is also an old one.
    const answer = this.intercept?.(request, process.name) ?? this.#answer(request);
    const handle = { process };
    this.#open.add(handle);
    return new Promise((resolve, reject) => {
      const end = (outcome: KubernetesResponse | Error): void => {
        timer?.cancel();
        this.#open.delete(handle);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      const timer = this.delayMs < Infinity ? process.after(this.delayMs, () => end(answer)) : undefined;
      signal.addEventListener('abort', () => end(new Error('The request was aborted')), { once: true });
    });
  }

  #answer({ server, path, token, ca }: KubernetesRequest): KubernetesResponse | Error {
    if (!sameAddress(server, SERVER))
      return Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED' });
    if (ca !== CA)
      return Object.assign(new Error('unable to verify the first certificate'), {
        code: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
      });
    if (token !== this.token) return refusal(401, 'Unauthorized');
    const [, wanted, search] = /^\/api\/v1\/namespaces\/([^/]+)\/pods(?:\?(.*))?$/.exec(path) ?? [];
    if (wanted === undefined) return refusal(404, 'Only lists of pods are simulated');
    if (!this.mayList)
      return refusal(403, `User "system:serviceaccount:${NAMESPACE}:default" cannot list pods`);
    const query = new URLSearchParams(search);
    const matches = matcherOf(query.get('labelSelector') ?? '');
    if (!matches) return refusal(400, 'The simulator knows only key=value, key!=value, key and !key');
    const after = query.get('continue') ?? '';
    const left = [...this.pods]
      .filter(([name, pod]) => name > after && (pod.namespace ?? NAMESPACE) === wanted && matches(pod))
      .sort(([a], [b]) => (a < b ? -1 : 1));
    const page = left.slice(0, Number(query.get('limit')) || undefined);
    const metadata = page.length < left.length ? { continue: page.at(-1)?.[0] } : {};
    return { status: 200, body: JSON.stringify({ kind: 'PodList', metadata, items: page.map(podObject) }) };
  }
}
