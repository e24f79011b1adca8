import { expect } from 'chai';
import { walk } from '../../lib/cli/zk/walk.js';
import { copySuite } from '../support/zk-copy-suite.js';

describe('quorate zk copy', () => copySuite('quorate', 'quorate'));

describe('the walk of a tree', () => {
  const children = Array.from({ length: 20 }, (_, number) => `${number}`);
  const depthOf = (path) => path.split('/').length - 2;

  it('enters many nodes at once, but boundedly, and leaves each after its children', async () => {
    const left = new Set();
    let [entering, most] = [0, 0];
    await walk('/r', async (path) => {
      most = Math.max(most, ++entering);
      await new Promise(setImmediate);
      entering--;
      const own = depthOf(path) < 3 ? children : [];
      const leave = async () => own.every((child) => left.has(`${path}/${child}`)) && left.add(path);
      return { children: own, leave };
    });
    expect(left.size).to.equal(1 + 20 + 400 + 8000);
    expect(most).to.be.within(20, 64);
  });

  it('stops at an error, and still leaves all that it entered', async () => {
    const open = new Set();
    let entered = 0;
    const error = await walk('/r', async (path) => {
      if (++entered === 500) throw new Error('broken');
      open.add(path);
      return { children: depthOf(path) < 3 ? children : [], leave: async () => open.delete(path) };
    }).catch((error) => error);
    expect([error.message, open.size]).to.eql(['broken', 0]);
    expect(entered).to.be.below(1000);
  });
});
