import { Buffer } from 'node:buffer';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { objectLimits, refusal, render, type Answer, type HttpReply } from './protocol.js';
import { TOO_LARGE } from './request.js';

/** Express and Fastify may have read the body already, and Express takes its mount point off the URL. */
type Incoming = IncomingMessage & { readonly body?: unknown; readonly baseUrl?: string };

/** The part of Fastify's request that a handler uses. */
interface FastifyRequest {
  /** Node's own request. */
  readonly raw: IncomingMessage;
  /** The body, if Fastify has parsed it. */
  readonly body?: unknown;
}

/** The part of Fastify's reply that a handler uses. */
interface FastifyReply {
  /** Node's own response. */
  readonly raw: ServerResponse;
  /** Takes the response over from Fastify. */
  hijack(): unknown;
}

/** A request handler: for node:http, as middleware for Express, or as a route's handler for Fastify. */
export type Handler = (
  request: Incoming | FastifyRequest,
  response: ServerResponse | FastifyReply,
  next?: () => void,
) => void;

type Respond = (path: string, body: unknown, request: IncomingMessage) => Promise<HttpReply>;

const textOf = (bytes: Uint8Array): string => new TextDecoder('utf-8', { fatal: true }).decode(bytes);

/** Resolves to undefined once the body is too large. The promise never settles if the client has gone. */
function readBody(request: IncomingMessage): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request
      .on('data', (chunk: Buffer) =>
        (bytes += chunk.length) > objectLimits.requestBytes ? resolve(undefined) : chunks.push(chunk),
      )
      .on('end', () => resolve(Buffer.concat(chunks)));
  });
}

function refusalOf({ method, headers }: IncomingMessage): Answer | undefined {
  if (method !== 'POST') return refusal('METHOD_NOT_ALLOWED', 'Reads and updates alike are sent with POST.');
  if (Number(headers['content-length']) > objectLimits.requestBytes) return TOO_LARGE;
  // Any web page can make a browser send other content types here, with no CORS preflight.
  if (headers.origin !== undefined && !/^application\/json\s*(;|$)/i.test(headers['content-type'] ?? ''))
    return refusal('NOT_JSON', 'From a browser, send the header Content-Type: application/json.');
  return undefined;
}

const refuse = (answer: Answer): HttpReply => render(answer, () => []);

async function replyTo(
  request: IncomingMessage,
  path: string,
  parsedBody: unknown,
  respond: Respond,
): Promise<HttpReply> {
  const refused = refusalOf(request);
  if (refused) return refuse(refused);
  let body = request.readableEnded ? parsedBody : await readBody(request);
  if (body === undefined && !request.readableEnded) return refuse(TOO_LARGE);
  try {
    if (body instanceof Uint8Array) body = textOf(body);
  } catch {
    return refuse(refusal('BAD_REQUEST', 'The body is not UTF-8.'));
  }
  return respond(path, body ?? '', request);
}

export function handlerFor(service: string, respond: Respond): Handler {
  const prefix = `/${service}/`;
  return (given, outgoing, next) => {
    const request: Incoming = 'raw' in given ? given.raw : given;
    const response = 'raw' in outgoing ? outgoing.raw : outgoing;
    const [url = ''] = (request.url ?? '').split('?', 1);
    // Fastify's router has already matched this route, which may be under any prefix.
    const start = 'raw' in given ? url.indexOf(prefix) : url.startsWith(prefix) ? 0 : -1;
    const isMounted = request.baseUrl?.endsWith(`/${service}`);
    const path = isMounted ? url.slice(1) : start < 0 ? undefined : url.slice(start + prefix.length);
    if (path === undefined && next) return next();
    if ('raw' in outgoing) outgoing.hijack();

    const send = ({ status, body }: HttpReply): void => {
      // Middleware with a timeout of its own may have answered.
      if (response.headersSent) return;
      response.statusCode = status;
      response.setHeader('content-type', 'application/json; charset=utf-8');
      if (status === 405) response.setHeader('allow', 'POST');
      response.end(body);
    };
    if (path === undefined)
      send(refuse(refusal('NOT_FOUND', `This service is at ${prefix}{objId}/{method}.`)));
    else void replyTo(request, path, given.body, respond).then(send);
  };
}
