import { messageOf, QuorateError } from '../../../lib/core/errors.js';
import type { Kubernetes, KubernetesResponse } from '../../../lib/core/kubernetes.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { Timer } from '../../../lib/util/clock.js';
import { CHECK_THE_ADDRESS, CHECK_THE_WAY, describeError, describeStatus, theServer } from './api-errors.js';
import { FINISHED_PHASES, parsePodPage, type Pod } from './pod-page.js';
import { readCredentials, type ApiSettings } from './settings.js';

const PODS_PER_PAGE = 100;
const MAX_PAGE_BYTES = 16 * 2 ** 20;
const MAX_PODS = 5000;
/** The server may give short or empty pages, so these have a limit of their own. */
const MAX_PAGES = 500;
/** The time for one page doubles whenever it runs out, so that a slow server is heard in the end. */
const FIRST_TIMEOUT_MS = 5000;
const LONGEST_TIMEOUT_MS = 40_000;
/** A timer this late shows that this process stood still, which is not the server's fault. */
const STALL_MS = 1000;

/** One walk through the pages. */
interface Listing {
  pods: Pod[];
  pages: number;
  hasRestarted: boolean;
  readonly done: (
    outcome: { list: readonly Pod[] } | { failure: string; pauseMs?: number | undefined },
  ) => void;
}

/** Lists pods, a page at a time. It gives the whole list or a failure, and never a part. */
export class PodLister {
  #timeoutMs = FIRST_TIMEOUT_MS;
  #request: AbortController | undefined;

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'view' | 'whenDone' | 'fail'>,
    private readonly kubernetes: Kubernetes,
    private readonly settings: ApiSettings,
  ) {}

  list(done: Listing['done']): void {
    this.#getPage({ pods: [], pages: 0, hasRestarted: false, done });
  }

  abort(): void {
    this.#request?.abort();
  }

  /** With no resourceVersion, a list shows every change that was made before it. A cache might not. */
  #pathOf(next: string | undefined): string {
    const { namespace, labels } = this.settings;
    const query = new URLSearchParams({
      ...(labels && { labelSelector: labels }),
      fieldSelector: FINISHED_PHASES.map((phase) => `status.phase!=${phase}`).join(),
      limit: String(PODS_PER_PAGE),
      ...(next && { continue: next }),
    });
    return `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods?${query.toString()}`;
  }

  #getPage(listing: Listing, next?: string): void {
    const { stack, kubernetes, settings } = this;
    const { clock } = stack.env;
    const fail = (failure: string): void => listing.done({ failure });
    let credentials: ReturnType<typeof readCredentials>;
    try {
      credentials = readCredentials(kubernetes, settings);
    } catch (error) {
      return clock.atTurnEnd(() => fail(messageOf(error)));
    }
    const request = (this.#request = new AbortController());
    const startedAt = clock.now();
    const abortLater = (dueAt = clock.now() + this.#timeoutMs): Timer =>
      clock.after(this.#timeoutMs, () => {
        if (clock.now() - dueAt > STALL_MS) deadline = abortLater();
        else request.abort();
      });
    let deadline = abortLater();
    const page = { server: settings.server, path: this.#pathOf(next), maxBytes: MAX_PAGE_BYTES };
    stack.whenDone(
      kubernetes.get({ ...page, ...credentials }, request.signal),
      (response) => {
        deadline.cancel();
        if (clock.now() - startedAt < FIRST_TIMEOUT_MS / 2) this.#timeoutMs = FIRST_TIMEOUT_MS;
        if (response.status === 200) this.#onPage(listing, response.body);
        else this.#onRefusal(listing, response, credentials.token);
      },
      (error) => {
        deadline.cancel();
        if (!request.signal.aborted) return fail(describeError(settings, error));
        this.#timeoutMs = Math.min(2 * this.#timeoutMs, LONGEST_TIMEOUT_MS);
        fail(`${theServer(settings)} does not answer in time. ${CHECK_THE_WAY}`);
      },
    );
  }

  #onPage(listing: Listing, body: string): void {
    const server = theServer(this.settings);
    const page = parsePodPage(body);
    if (!page)
      return listing.done({
        failure: `${server} gave something other than a list of pods. ${CHECK_THE_ADDRESS}`,
      });
    listing.pods = listing.pods.concat(page.pods);
    if (listing.pods.length > MAX_PODS || ++listing.pages > MAX_PAGES) {
      const cure = "Set KUBE_PING's labels to select only the members' pods.";
      listing.done({ failure: `${server} lists more than ${MAX_PODS} pods or ${MAX_PAGES} pages. ${cure}` });
    } else if (page.next) this.#getPage(listing, page.next);
    else listing.done({ list: listing.pods });
  }

  #onRefusal(listing: Listing, response: KubernetesResponse, token: string): void {
    const { stack, settings } = this;
    // The server has dropped the version that the earlier pages came from, and pages of two versions could miss a pod.
    if (response.status === 410 && !listing.hasRestarted)
      return this.#getPage({ ...listing, pods: [], pages: 0, hasRestarted: true });
    const failure = describeStatus(settings, response, token);
    // No retry mends a malformed selector. But a member that is already running goes on.
    if (response.status === 400 && settings.labels && listing.pages === 0 && !stack.view)
      return stack.fail(new QuorateError('BAD_OPTION', failure));
    listing.done({ failure, pauseMs: 1000 * Number(response.retryAfter) || undefined });
  }
}
