import type { Address } from './address.js';

/** What Kubernetes gives a container: variables, mounted files and an API server. */
export interface Kubernetes {
  /** The value of an environment variable. */
  variable(name: string): string | undefined;
  /** Reads a small file as text. Throws the system's error. */
  readFile(path: string): string;
  /**
   * Makes one HTTPS request, and follows no redirect. Rejects if no whole response arrives, or if the signal is aborted.
   * It has no timeout of its own.
   */
  get(request: KubernetesRequest, signal: AbortSignal): Promise<KubernetesResponse>;
}

/** A GET request to the API server. */
export interface KubernetesRequest {
  /** The API server's address. */
  readonly server: Address;
  /** The path and the query, already encoded. */
  readonly path: string;
  /** The bearer token. */
  readonly token: string;
  /** The only certificate authorities to trust, as PEM text. */
  readonly ca: string;
  /** The request fails if the body is larger. */
  readonly maxBytes: number;
}

/** A whole response of the API server. */
export interface KubernetesResponse {
  /** The HTTP status code. */
  readonly status: number;
  /** The body, as text. */
  readonly body: string;
  /** The value of the Retry-After header. */
  readonly retryAfter?: string | undefined;
}

/** Where Kubernetes mounts the files of a pod's service account. */
export const SERVICE_ACCOUNT_FILES = {
  token: '/var/run/secrets/kubernetes.io/serviceaccount/token',
  ca: '/var/run/secrets/kubernetes.io/serviceaccount/ca.crt',
  namespace: '/var/run/secrets/kubernetes.io/serviceaccount/namespace',
} as const;
