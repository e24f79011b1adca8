import assert from 'node:assert/strict';
import { Rpc } from '../../../lib/index.js';

const MAY_HAVE_RUN = ['MEMBER_LEFT', 'NO_REPLY'];

/** A remote call runs at most once at each member, gets its own result, and ends. A topic keeps each sender's order. */
export function calls(run) {
  const { sim, fleet } = run;
  const { random } = sim;
  const ends = new Map();
  /** Each as `member id#call`. */
  const executions = new Set();
  const refusals = [];
  let count = 0;

  async function serve(channel, call, workMs) {
    const execution = `${channel.status().self.id}#${call}`;
    if (executions.has(execution)) run.fail(new Error(`Call ${execution} ran twice.`));
    executions.add(execution);
    if (workMs > 0) await sim.sleep(workMs);
    return execution;
  }

  function judge(call, { member, status, value, reason }) {
    const execution = `${member.id}#${call}`;
    if (status === 'fulfilled') assert.equal(value, execution, 'A call got the result of another.');
    else if (reason.code === 'NOT_A_MEMBER') refusals.push(execution);
    else run.allow(reason, MAY_HAVE_RUN);
  }

  async function ask(channel, options) {
    const call = ++count;
    const args = [call, random.pick([0, 0, 200]), 'x'.repeat(random.pick([0, 3000]))];
    const replies = await ends.get(channel).rpc.callMany('serve', args, options);
    for (const reply of replies) judge(call, reply);
    return replies;
  }

  function step(channel) {
    if (random.chance(0.3)) return ends.get(channel).topic.publish(++count);
    return ask(channel, {
      until: random.pick(['all', 'all', 'first', 'majority']),
      // With no timeout, only a reply or a new view can end it.
      timeout: random.pick([20, Infinity, Infinity]),
      ...(random.chance(0.5) && { to: [random.pick(channel.view.members)] }),
    });
  }

  fleet.observers.push(async (channel, hasView) => {
    const rpc = new Rpc(channel, 'hunt', { serve: (...args) => serve(channel, ...args) });
    const topic = channel.topic('hunt');
    const latest = new Map();
    ends.set(channel, { rpc, topic, latest });
    topic.subscribe((number, { id }) => {
      assert.ok(number > (latest.get(id) ?? 0), `${channel.name} got ${number} after ${latest.get(id)}.`);
      latest.set(id, number);
    });
    if (!(await hasView)) return;
    run.keepCalling(channel, () => {
      run.track(step(channel).catch((error) => run.allow(error, ['CLOSED', 'NO_REPLY', 'TOO_FEW_REPLIES'])));
    });
  });

  return async () => {
    const { channels } = fleet;
    await run.until(
      () =>
        channels.every(
          ({ view }) => view?.id === channels[0].view?.id && view?.members.length === channels.length,
        ),
      () => 'the members lack one view.',
    );
    for (const channel of channels) {
      const number = ++count;
      await ends.get(channel).topic.publish(number);
      const replies = await ask(channel, { timeout: run.timeLeft });
      assert.deepEqual(
        replies.flatMap(({ reason }) => reason ?? []),
        [],
        'A call failed after the faults.',
      );
      // The call followed it on the same stream.
      for (const other of channels)
        assert.equal(
          ends.get(other).latest.get(channel.status().self.id),
          number,
          `${other.name} lacks a value.`,
        );
    }
    assert.deepEqual(
      refusals.filter((execution) => executions.has(execution)),
      [],
      'A refused call ran.',
    );
  };
}
