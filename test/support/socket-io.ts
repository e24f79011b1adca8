import { EventEmitter } from 'node:events';
import { Server } from 'socket.io';
import { createAdapter } from '../../lib/adapters/socket-io/index.js';

/** As `once` of node:events, for emitters that are not Node's, and for the first argument. */
export const next = (emitter, event): Promise<never> =>
  new Promise((resolve) => emitter.once(event, resolve));

/** A real Socket.IO server whose connections are in memory, for the simulator. Its real timers never fall due. */
export function simulatedServer(channel, serverOptions = {}, adapterOptions = {}) {
  const adapter = createAdapter(channel, { requestsTimeout: 600_000, ...adapterOptions });
  const engine = Object.assign(new EventEmitter(), { close() {} });
  return new Server({ adapter, connectionStateRecovery: {}, ...serverOptions }).bind(engine);
}

/** Speaks the text part of Socket.IO's protocol, and keeps its session and offset as the real client does. */
export class SimulatedClient {
  /** The first argument of each event. */
  values = [];
  id;
  recovered;
  /** While false, what the server writes is lost. */
  isReachable = true;
  connection;
  #pid;
  #offset;

  get isConnected() {
    return this.connection.readyState === 'open';
  }

  /** Resolves to the server's socket. */
  connect(io) {
    this.isReachable = true;
    let resolve;
    const connected = new Promise((given) => (resolve = given));
    const connection = Object.assign(new EventEmitter(), {
      protocol: 4,
      readyState: 'open',
      request: { headers: {}, connection: {} },
      transport: { writable: true },
      write: (text) => {
        if (connection !== this.connection || !this.isReachable || !this.isConnected) return;
        if (this.#read(text) === 'connected') resolve(io.sockets.sockets.get(this.id));
      },
      close() {
        if (connection.readyState !== 'open') return;
        connection.readyState = 'closed';
        queueMicrotask(() => connection.emit('close', 'transport close'));
        resolve(undefined);
      },
    });
    io.engine.emit('connection', (this.connection = connection));
    connection.emit('data', `0${JSON.stringify({ pid: this.#pid, offset: this.#offset })}`);
    return connected;
  }

  /** Resolves once the server has noticed. */
  drop() {
    this.connection.close();
    return Promise.resolve();
  }

  #read(text) {
    const [, type, json] = /^(\d)\d*(.*)$/.exec(text);
    const body = JSON.parse(json);
    if (type === '0') {
      [this.id, this.recovered, this.#pid] = [body.sid, body.pid === this.#pid, body.pid];
      return 'connected';
    }
    this.values.push(body[1]);
    if (typeof body.at(-1) === 'string') this.#offset = body.at(-1);
  }
}

/** Resolves to the warnings of the process while `work` runs, which it keeps from stderr. */
export async function warningsDuring(work) {
  const warnings = [];
  const { emitWarning } = process;
  process.emitWarning = (warning) => warnings.push(warning);
  try {
    await work(warnings);
  } finally {
    process.emitWarning = emitWarning;
  }
  return warnings;
}
