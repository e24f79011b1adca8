/* The requests that the session itself sends, such as those that prime a new connection before the application's calls go to it. */

import type { Random } from '../../core/env.js';
import { Op } from '../protocol/codes.js';
import { DigestMd5Client } from '../protocol/digest-md5.js';
import { JuteWriter } from '../protocol/jute.js';
import { decodeReply } from './calls.js';
import { ZooKeeperError } from './errors.js';
import type { ServerConnection } from './server-connection.js';
import type { Request } from './requests.js';
import type { SaslLogin, Settings } from './settings.js';

const NO_TOKEN: Buffer = Buffer.alloc(0);

/** It needs no timeout, since a connection gives up a silent server. */
export const sendDirect = <T>(connection: ServerConnection, request: Request<T>): Promise<T> =>
  new Promise((resolve, reject) => {
    const writer = new JuteWriter().int(request.op);
    request.write(writer);
    connection.send({
      xid: request.xid,
      body: writer.take(),
      answer: (status, _zxid, reader) => decodeReply(request, status, reader, resolve, reject)(),
      lose: (detail) => reject(new ZooKeeperError('CONNECTION_LOSS', { detail })),
    });
  });

async function logIn(
  connection: ServerConnection,
  { user, password }: SaslLogin,
  random: Random,
): Promise<void> {
  const login = new DigestMd5Client(user, password, random);
  let step = login.step(NO_TOKEN);
  while (step && !step.done) {
    const { response } = step;
    const challenge = await sendDirect(connection, {
      op: Op.sasl,
      write: (writer) => writer.buffer(response),
      read: (reader) => reader.buffer() ?? NO_TOKEN,
    });
    step = login.step(challenge);
  }
  // A server that has no SASL, or that lets failed clients stay, answers with no token and no error.
  if (!step)
    throw new ZooKeeperError('AUTH_FAILED', { detail: `${connection.name} did not confirm the SASL login` });
}

export async function authenticate(
  connection: ServerConnection,
  credentials: readonly Request<undefined>[],
  { sasl, env }: Settings,
): Promise<void> {
  if (sasl) await logIn(connection, sasl, env.random);
  await Promise.all(credentials.map((credential) => sendDirect(connection, credential)));
}
