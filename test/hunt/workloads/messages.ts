import assert from 'node:assert/strict';
import { GroupChecker } from '../../../lib/simulation/index.js';

const FLOOD = { bytes: 1000, ms: 100 };
/** One batch may be in the making, and one may go out into a window that has a single byte of room. */
const BATCH_BYTES = 60_000;

/** FIFO, virtual synchrony, total order where the stack has it, and windows that hold senders back. */
export function messages(run) {
  const { sim, fleet, plan } = run;
  const { random } = sim;
  const checker = new GroupChecker();
  const send = (channel, options) =>
    checker.send(channel, options).catch((error) => run.allow(error, ['CLOSED', 'NOT_A_MEMBER']));

  /** While one member of its view takes nothing, a sender must come to a halt. */
  async function flood(channel) {
    const { view } = channel;
    const member = random.pick(view.members);
    const { name, id } = member;
    const to = random.pick([member, undefined]);
    if (name === channel.name || fleet.running.get(name)?.channel.status().self?.id !== id) return;
    sim.stall(name, FLOOD.ms);
    const end = sim.now + FLOOD.ms;
    // Acknowledgements under way can open a window once more. A sequencer has a window of its own behind ours.
    const limit = 4 * (plan.windowBytes + BATCH_BYTES);
    for (
      let accepted = 0;
      sim.now < end && channel.view === view && fleet.isLive(channel);
      accepted += FLOOD.bytes
    ) {
      assert.ok(accepted <= limit, `${channel.name} accepted ${accepted} bytes while ${name} took none.`);
      await send(channel, { to, bytes: FLOOD.bytes });
    }
    if (sim.now >= end) run.paths.add('full window');
  }

  // A window counts compressed bytes.
  const isCompressed = plan.stack.protocols.some(({ protocol }) => protocol === 'COMPRESS');
  let floods = plan.windowBytes <= 50_000 && !isCompressed && random.chance(0.3) ? 1 : 0;
  fleet.observers.push(async (channel, hasView) => {
    checker.watch(channel);
    // A payload is the listener's, so no repair may come from it.
    channel.on('message', ({ payload }) => payload.fill(0));
    if (!(await hasView)) return;
    run.keepCalling(channel, () => {
      if (random.chance(0.05) && floods-- > 0) return flood(channel);
      const to = random.chance(0.3) ? random.pick(channel.view.members) : undefined;
      return Promise.all(
        Array.from({ length: random.pick([1, 1, 5]) }, () =>
          send(channel, { to, bytes: random.pick([4, 100, 3000]) }),
        ),
      );
    });
  });

  return async () => {
    const { channels } = fleet;
    const verify = () => checker.verify({ totalOrder: plan.ready === 'sequencer' });
    const settle = () =>
      run
        .until(
          () => checker.isSettled(channels),
          () => 'the members lack one view, or a message.',
        )
        .finally(verify);
    await settle();
    await Promise.all(
      channels.flatMap((channel) =>
        [undefined, ...channel.view.members].map((to) => checker.send(channel, { to })),
      ),
    );
    await sim.sleep(10);
    await settle();
  };
}
