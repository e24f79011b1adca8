import { expect } from 'chai';
import { Channel, Counter } from '../../lib/index.js';
import { describeOnBoth, isolatedStack } from '../support/consensus.js';
import { rejection } from '../support/sim.js';

describeOnBoth('Counter', () => {
  let channel, counter;

  beforeEach(async () => {
    channel = await Channel.open(isolatedStack());
    await channel.connect();
    counter = new Counter(channel, 'hits');
  });

  afterEach(() => channel.close());

  it('adds, sets and compares', async () => {
    expect([await counter.get(), await counter.add(), await counter.add(-5)]).to.eql([0, 1, -4]);
    await counter.set(10);
    expect([await counter.compareAndSet(9, 0), await counter.compareAndSet(10, 11)]).to.eql([false, true]);
    expect([await new Counter(channel, 'hits').get(), await new Counter(channel, 'other').get()]).to.eql([
      11, 0,
    ]);
  });

  it('is exact up to the safe integers, and refuses to go past them', async () => {
    await counter.set(Number.MAX_SAFE_INTEGER - 1);
    expect(await counter.add(1)).to.equal(Number.MAX_SAFE_INTEGER);
    expect((await rejection(counter.add(1))).code).to.equal('OUT_OF_RANGE');
    expect(await counter.get()).to.equal(Number.MAX_SAFE_INTEGER);
  });

  it('refuses what is not a whole number', async () => {
    for (const delta of [0.5, NaN, '1', 1n, null, 2 ** 53]) {
      expect((await rejection(counter.add(delta))).code).to.equal('BAD_ARGUMENT');
    }
    expect(await counter.get()).to.equal(0);
  });

  it('says what is wrong with its arguments', () => {
    expect(() => new Counter(Promise.resolve(channel), 'hits')).to.throw('Await Channel.open');
    expect(() => new Counter(channel)).to.throw('The name of a counter');
  });
});
