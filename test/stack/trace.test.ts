import { expect } from 'chai';
import { pino } from 'pino';
import { CLI, sandbox } from '../support/processes.js';
import { memberOf, simulated } from '../support/sim.js';

describe('tracing', () => {
  const { node } = sandbox();

  async function linesOfOneSend(sim, level) {
    const lines = [];
    const logger = pino({ level }, { write: (line) => lines.push(JSON.parse(line)) });
    const [a, b] = await sim.cluster('tcp', ['A', 'B'], { logger });
    await a.send('top secret', { to: memberOf(b) });
    await sim.sleep(20);
    return lines.filter(({ direction }) => direction);
  }

  it(
    "follows a message down one member's layers and up another's, without its bytes",
    simulated(async (sim) => {
      const lines = (await linesOfOneSend(sim, 'trace')).filter(({ count }) => count === 1);
      const way = lines.map(({ member, direction, layer, header = '-', peer }) =>
        [member, direction, layer, header, peer].join(' '),
      );
      expect(way).to.include.members([
        'A down channel - B',
        'A down UNICAST data B',
        'A down TCP - B',
        'B up TCP - A',
        'B up UNICAST data A',
        'B up channel - A',
      ]);
      expect([way[0], way.at(-1)]).to.eql(['A down channel - B', 'B up channel - A']);
      for (const line of lines)
        expect(line).to.include({ lane: 'group', bytes: 15 }).and.not.have.property('payload');
      expect(JSON.stringify(lines)).not.to.include('secret');
    }),
  );

  it(
    'does no work above level trace',
    simulated(async (sim) => {
      let calls = 0;
      const logger = {
        child: () => logger,
        isLevelEnabled: () => false,
        trace: () => calls++,
        debug() {},
        info() {},
        warn() {},
      };
      const [a] = await sim.cluster('tcp', ['A', 'B'], { logger });
      await a.send('hello');
      await sim.sleep(20);
      expect(calls).to.equal(0);
    }),
  );

  it('is turned on by `quorate run --trace`', async () => {
    const { child, printed, ended } = node([CLI, 'run', 'local', '--trace']);
    await printed(/Leader: /);
    child.kill('SIGTERM');
    expect((await ended).stderr).to.include('"direction":"down"');
  });
});
