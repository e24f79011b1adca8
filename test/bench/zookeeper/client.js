import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { CreateMode } from '../../../dist/lib/zookeeper/protocol/codes.js';
import { Connection } from './connection.js';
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
    } finally {
      connecting = undefined;
    }
  }

  return {
    port: () => port,

    async role() {
      const socket = connect({ host: '127.0.0.1', port, signal: AbortSignal.timeout(PATIENCE_MS) });
      socket.write('srvr');
      return /^Mode: (.+)$/m.exec(await text(socket))?.[1];
    },

    async write() {
      if (!connection?.isOpen) await (connecting ??= reconnect());
      await connection.call(WRITE);
    },
  };
}
