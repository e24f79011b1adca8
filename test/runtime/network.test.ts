import { once } from 'node:events';
import { connect } from 'node:net';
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
});
