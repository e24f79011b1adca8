import type { IncomingMessage, ServerResponse } from 'node:http';
import { notAChannel } from '../../core/arguments.js';
import { messageOf } from '../../core/errors.js';
import { printable, printableJson } from '../../util/printable.js';
import { inspector, type Inspector } from '../member/inspector.js';
import { lazyImport } from '../../runtime/lazy-import.js';
import { PAGE, PAGE_POLICY } from './page.js';

const importMetrics = lazyImport(() => import('./metrics.js'));

/** With `next`, as Express passes it, paths that are not ours go on to it. */
export type AdminHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

/** A `Channel`. */
export interface Inspected {
  /** @internal */
  readonly [inspector]: Inspector;
}

interface Answer {
  readonly status: number;
  readonly type: string;
  readonly body: string;
}

export const text = (status: number, line: string): Answer => ({
  status,
  type: 'text/plain; charset=utf-8',
  body: `${printable(line)}\n`,
});

const json = (value: unknown): Answer => ({
  status: 200,
  type: 'application/json; charset=utf-8',
  body: `${printableJson(value)}\n`,
});

export function send(response: ServerResponse, { status, type, body }: Answer): void {
  response.writeHead(status, {
    'content-type': type,
    'content-length': Buffer.byteLength(body),
    'cache-control': 'no-store',
    'content-security-policy': PAGE_POLICY,
    'x-content-type-options': 'nosniff',
  });
  // Node leaves the body out for HEAD.
  response.end(body);
}

const ROUTES = new Map<string, (member: Inspector) => Answer | Promise<Answer>>(
  Object.entries({
    '/': () => ({ status: 200, type: 'text/html; charset=utf-8', body: PAGE }),
    '/live': (member: Inspector) =>
      member.isLive ? text(200, 'live') : text(503, member.report().whyNotReady ?? 'Stopped.'),
    '/ready'(member: Inspector) {
      const { whyNotReady } = member.report();
      return whyNotReady === undefined ? text(200, 'ready') : text(503, whyNotReady);
    },
    '/status': (member: Inspector) => json({ ...member.report(), layers: member.layers() }),
    '/cluster': async (member: Inspector) => json(await member.overview()),
    async '/metrics'(member: Inspector) {
      const { registryOf, histogramsText } = await importMetrics();
      const registry = registryOf(member.report(), member.reporter?.figures() ?? {});
      const body = (await registry.metrics()) + histogramsText(member.histograms());
      return { status: 200, type: registry.contentType, body };
    },
  }),
);

/** Serves a member's probes, status, metrics and status page. It changes nothing, and asks for no password. */
export function adminHandler(channel: Inspected): AdminHandler {
  const member =
    (channel as Partial<Inspected> | undefined)?.[inspector] ?? notAChannel('adminHandler', channel);
  member.eventLoopDelay.readerAdded();
  return ({ url = '/', method }, response, next) => {
    const route = ROUTES.get(url.replace(/\?.*/s, ''));
    if (!route)
      return next ? next() : send(response, text(404, `Try one of ${[...ROUTES.keys()].join(', ')}`));
    if (method !== 'GET' && method !== 'HEAD')
      return send(response.setHeader('allow', 'GET, HEAD'), text(405, 'This is read-only. Use GET.'));
    void Promise.resolve(member)
      .then(route)
      .catch((error: unknown) => text(500, messageOf(error)))
      // A framework's timeout may have answered meanwhile.
      .then((answer) => response.headersSent || send(response, answer));
  };
}
