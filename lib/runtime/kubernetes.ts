import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import type { Kubernetes } from '../core/kubernetes.js';
import { makeRoomForSocket, refillReserve, withSpareDescriptor } from './descriptors.js';
import { lookupFor } from './dns.js';

async function bodyOf(response: IncomingMessage, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > maxBytes) throw new Error(`the response is larger than ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export const realKubernetes: Kubernetes = {
  variable: (name) => process.env[name],

  // Kubernetes keeps these files in memory, so the read does not block. It needs no thread of libuv's pool either.
  readFile: (path) => withSpareDescriptor(() => readFileSync(path, 'utf8')),

  async get({ server, path, token, ca, maxBytes }, signal) {
    const options = {
      ...server,
      path,
      headers: { accept: 'application/json', authorization: `Bearer ${token}`, 'user-agent': 'quorate' },
      ca,
      // Set explicitly, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn the check off.
      rejectUnauthorized: true,
      // The application may have given the global agent a proxy, or a limit on sockets.
      agent: false,
      lookup: lookupFor(signal),
      signal,
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      makeRoomForSocket();
      // Loaded on first use, as node:tls is.
      const request = process.getBuiltinModule('node:https').get(options, resolve);
      request.on('error', reject).on('close', refillReserve);
    });
    const body = await bodyOf(response, maxBytes);
    return { status: response.statusCode ?? 0, body, retryAfter: response.headers['retry-after'] };
  },
};
