import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { CreateMode } from '../../../dist/lib/zookeeper/protocol/codes.js';
import { Connection, SessionExpired } from './connection.js';
import { create } from './requests.js';

/** Apache never answers a connection that it accepted in the first moments of its start. */
const PATIENCE_MS = 2000;

const WRITE = create('/write-', CreateMode.sequential);

/** The calls that a server answers through its client port. */
export function clientOf(port) {
  let connection;
  let connecting;

  // It resumes its session as real clients do, since a new one would cost a write of its own.
  async function reconnect() {
    try {
      connection = await Connection.open(port, { session: connection?.session, patienceMs: PATIENCE_MS });
    } catch (error) {
      // It sends no pings, so its session does not outlast a long wait. The next write starts a new one.
      if (error instanceof SessionExpired) connection = undefined;
      throw error;
    } finally {
      connecting = undefined;
    }
  }

  async function reported(field) {
    const socket = connect({ host: '127.0.0.1', port, signal: AbortSignal.timeout(PATIENCE_MS) });
    socket.write('srvr');
    return new RegExp(`^${field}: (.+)$`, 'm').exec(await text(socket))?.[1];
  }

  return {
    port: () => port,

    role: () => reported('Mode'),

    /** The epoch, which is the upper half of a zxid. A server that does not serve tells none, and counts as 0. */
    term: async () => Number(BigInt((await reported('Zxid')) ?? 0) >> 32n),

    async write() {
      if (!connection?.isOpen) await (connecting ??= reconnect());
      await connection.call(WRITE);
    },
  };
}
