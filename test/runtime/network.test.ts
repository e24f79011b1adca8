import { once } from 'node:events';
import { connect } from 'node:net';
import { mock } from 'node:test';
import tls from 'node:tls';
import { expect } from 'chai';
import { realNetwork } from '../../lib/runtime/network.js';

/** Connects a plain socket to `listen`, and gives what the accepted end reports. */
async function withAccepted(accepted, use) {
  const reports = new EventTarget();
  const seen = { chunks: [], texts: [], next: (name) => once(reports, name) };
  const listener = await realNetwork.listen({ host: '127.0.0.1', port: 0 }, (connection) => {
    accepted((seen.connection = connection));
    return {
      data(chunk) {
        seen.chunks.push(chunk);
        seen.texts.push(chunk.toString());
        reports.dispatchEvent(new Event('data'));
      },
      drain: () => undefined,
      closed(cause) {
        seen.cause = cause;
        reports.dispatchEvent(new Event('closed'));
      },
    };
  });
  const socket = connect(listener.port, '127.0.0.1');
  try {
    for (const text of ['one', 'two']) {
      socket.write(text);
      await seen.next('data');
    }
    await use(seen, socket);
  } finally {
    socket.destroy();
    seen.connection?.close();
    await listener.close();
  }
}

describe('an accepted connection', () => {
  const reusing = (connection) => connection.reuseChunks();

  it('gives chunks that last', () =>
    withAccepted(
      () => undefined,
      ({ chunks }) => expect(chunks.map(String)).to.eql(['one', 'two']),
    ));

  it('reads into the same memory each time, if it may', () =>
    withAccepted(reusing, ({ chunks, texts }) => {
      expect(texts).to.eql(['one', 'two']);
      expect(chunks[0].buffer).to.equal(chunks[1].buffer);
    }));

  it('can then still write, pause, and see its end', () =>
    withAccepted(reusing, async (seen, socket) => {
      seen.connection.setPaused(true);
      await new Promise((written) => socket.write('three', written));
      seen.connection.write([Buffer.from('back')]);
      expect(String(await once(socket, 'data'))).to.equal('back');
      expect(seen.texts).to.have.length(2);
      seen.connection.setPaused(false);
      socket.end();
      await seen.next('closed');
      expect([seen.texts[2], seen.cause]).to.eql(['three', 'ended']);
    }));

  /** What a client reads, up to the end of a connection whose `accept` has called `reuseChunks` and then `use`. */
  async function readAfter(use) {
    let connection;
    const listener = await realNetwork.listen({ host: '127.0.0.1', port: 0 }, (accepted) => {
      reusing((connection = accepted));
      use(connection);
      return { data: () => connection.close(), drain: () => undefined, closed: () => undefined };
    });
    const socket = connect(listener.port, '127.0.0.1');
    try {
      socket.write('ask');
      return (await socket.toArray()).join('');
    } finally {
      socket.destroy();
      await listener.close();
    }
  }

  it('loses nothing that was written within `accept`', async () => {
    const greet = (connection) => connection.write([Buffer.from('hello')]);
    expect(await readAfter(greet)).to.equal('hello');
    expect(await readAfter((connection) => (greet(connection), connection.close()))).to.equal('hello');
  });

  it('stays paused if it was paused within `accept`', async () => {
    const read = await readAfter((connection) => {
      connection.setPaused(true);
      setTimeout(() => {
        connection.write([Buffer.from('still open')]);
        connection.setPaused(false);
      }, 50);
    });
    expect(read).to.equal('still open');
  });
});

describe('dials with TLS', () => {
  afterEach(() => mock.restoreAll());

  it('share a context for as long as their settings are the same', async () => {
    const made = mock.method(tls, 'createSecureContext').mock;
    const listener = await realNetwork.listen({ host: '127.0.0.1', port: 0 }, (connection) => ({
      data: () => connection.close(),
      drain: () => undefined,
      closed: () => undefined,
    }));
    const dial = (settings) =>
      new Promise((closed) =>
        realNetwork.connect({ host: '127.0.0.1', port: listener.port }, { closed }, settings),
      );
    const [old, renewed] = ['old', 'new'].map((id) => ({ sharedKeys: [{ id, key: Buffer.alloc(32) }] }));
    for (const settings of [old, old, old, renewed]) await dial(settings);
    await listener.close();
    expect(made.callCount()).to.equal(2);
  });
});
