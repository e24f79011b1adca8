import { once } from 'node:events';
import { connect } from 'node:net';
import { rate } from './rate.js';

const CONNECTIONS = 64;

/** Each connection is one client with an object of its own. Raw sockets leave most of the machine to the server. */
export function httpLoad(timing, port, method) {
  let replies = 0;
  async function call(state, lane) {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true }).setEncoding('latin1');
    for (let handle = 0; state.running; replies++) {
      const body = `{"clientId":"c${lane}","handle":${method === 'deposit' ? handle++ : 0},"params":[1]}`;
      socket.write(
        `POST /accounts/${lane}/${method} HTTP/1.1\r\nHost: bench\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
      );
      const [reply] = await once(socket, 'data');
      if (!reply.includes(`{"status":"OK","result":${handle},`) && !reply.includes('bare'))
        throw new Error(reply);
    }
    socket.destroy();
  }
  return rate(timing, CONNECTIONS, call, () => replies);
}
