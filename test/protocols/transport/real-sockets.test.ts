import { once } from 'node:events';
import { connect } from 'node:net';
import { expect } from 'chai';
import { pino } from 'pino';
import { Channel } from '../../../lib/index.js';
import { controlFrame, helloFrom } from '../../../lib/wire/handshake.js';

describe('TCP on real sockets', () => {
  let channels, sockets, warnings, first, address;

  async function join(name, hosts) {
    const logger = pino({ level: 'warn' }, { write: (line) => warnings.push(JSON.parse(line).msg) });
    const channel = await Channel.open('tcp', { name, logger, properties: { bind_port: 0, hosts } });
    channels.push(channel);
    await channel.connect();
    return channel;
  }

  function dial() {
    const socket = connect(address)
      .on('error', () => {})
      .resume();
    sockets.push(socket);
    return socket;
  }

  const closed = (socket) => new Promise((resolve) => socket.once('close', resolve));

  beforeEach(async () => {
    [channels, sockets, warnings] = [[], [], []];
    first = await join('A', '127.0.0.1:1');
    ({ address } = first.status().self);
  });

  afterEach(async () => {
    for (const socket of sockets) socket.destroy();
    await Promise.all(channels.map((channel) => channel.close()));
  });

  it('carries a message far larger than the windows and the buffers', async () => {
    const second = await join('B', `127.0.0.1:${address.port}`);
    const payload = Buffer.alloc(30_000_000, 'abcdefg');
    const [[message]] = await Promise.all([once(first, 'message'), second.send(payload)]);
    expect(message.payload.equals(payload)).to.be.true;
  });

  it('closes a socket that announces a huge frame, or speaks another protocol', async () => {
    for (const bytes of [Buffer.from([255, 255, 255, 127, 0, 0, 0, 0]), 'GET / HTTP/1.1\r\n\r\n']) {
      const socket = dial();
      socket.write(bytes);
      await closed(socket);
    }
    expect(first.status()).to.include({ dropped: 2, ready: true });
  });

  it('refuses another wire version in plain words', async () => {
    const socket = dial();
    const future = {
      ...helloFrom({ id: 'f', name: 'F', address }, { cluster: 'quorate' }),
      oldest: 8,
      newest: 9,
    };
    socket.write(Buffer.concat(controlFrame(future)));
    await closed(socket);
    expect(warnings.join()).to.include('F, which speaks wire versions 8 to 9');
  });

  it('keeps a connected peer through a huge frame and a flood of silent sockets, and takes it back after a restart', async () => {
    const hosts = `127.0.0.1:${address.port}`;
    const [[view], second] = await Promise.all([once(first, 'view'), join('B', hosts)]);
    const flood = Array.from({ length: 300 }, dial);
    // The slots are full once the first of them is pushed out.
    await Promise.any(flood.map(closed));
    const huge = dial();
    huge.write(Buffer.from([255, 255, 255, 127, 0, 0, 0, 0]));
    await closed(huge);
    const [[message]] = await Promise.all([once(first, 'message'), second.send('still here')]);
    expect([String(message.payload), first.view]).to.eql(['still here', view]);

    await Promise.all([once(first, 'view'), second.close({ graceful: false })]);
    expect((await join('B', hosts)).view.members.map(({ name }) => name)).to.eql(['A', 'B']);
  });

  it('lets a peer in past sockets that never say who they are', async () => {
    await Promise.all(Array.from({ length: 300 }, () => once(dial(), 'connect')));
    const second = await join('B', `127.0.0.1:${address.port}`);
    expect(second.view.members.map(({ name }) => name)).to.eql(['A', 'B']);
  });
});
