import { expect } from 'chai';
import { avro } from '../../lib/index.js';
import { inbox, rejection, simulated } from '../support/sim.js';

function heardOn(topic) {
  const values = [];
  values.stop = topic.subscribe((value, sender) => values.push([sender.name, value]));
  return values;
}

describe('topics', () => {
  it(
    'carry values to the subscribers of one name, with or without an echo',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        const heard = [
          a.topic('é'),
          a.topic('é', { echo: false }),
          b.topic('é', { echo: false }),
          b.topic('e'),
        ].map(heardOn);
        const plain = inbox(b);
        await Promise.all([a.topic('é').publish({ n: 1 }), sim.sleep(5)]);
        heard[0].stop();
        await Promise.all([a.topic('é').publish(null), sim.sleep(5)]);
        expect(heard.map((values) => [...values])).to.eql([
          [['A', { n: 1 }]],
          [],
          [
            ['A', { n: 1 }],
            ['A', null],
          ],
          [],
        ]);
        expect(plain).to.eql([]);
      },
      { runs: 1 },
    ),
  );

  it(
    'refuse a bad value, and drop one that the codec cannot read',
    simulated(
      async (sim) => {
        const [a, b] = await sim.cluster('tcp', ['A', 'B']);
        const typed = a.topic('t', { codec: avro('long') });
        const heard = [typed, b.topic('t')].map(heardOn);
        expect((await rejection(typed.publish('seven'))).code).to.equal('BAD_ARGUMENT');
        expect((await rejection(b.topic('t').publish(new Date()))).code).to.equal('BAD_ARGUMENT');
        await Promise.all([typed.publish(7), sim.sleep(5)]);
        expect([[...heard[0]], [...heard[1]], b.status().dropped]).to.eql([[['A', 7]], [], 1]);
      },
      { runs: 1 },
    ),
  );
});
