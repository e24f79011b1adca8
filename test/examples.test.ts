import { expect } from 'chai';
import { sandbox } from './support/processes.js';

describe('the examples', () => {
  const { node } = sandbox();

  const transcripts = {
    'counter.js': ['100 increments returned 1 to 100', 'another member reads 100'],
    'map.js': [
      'C sees tea: 300 cents',
      'C sees cake: 450 cents',
      'C sees tea: 320 cents',
      'C sees cake: deleted',
      '1 of 2 raises won, and C holds [["tea",{"cents":320}]]',
    ],
    'tally.js': [...'ABC'].map((name) => `${name} has tea, coffee, water`),
    'state-machine.js': ['ada has 30 left', 'REJECTED: ada cannot pay 70', 'bob has 70'],
    'custom-layer.js': ['B got a message that A sent at time 101', 'A got a message that B sent at time 102'],
  };
  for (const [file, lines] of Object.entries(transcripts)) {
    it(`${file} tells its story and exits`, async () => {
      const { code, stdout, stderr } = await node([`examples/${file}`]).ended;
      expect({ code, stdout }, stderr).to.eql({ code: 0, stdout: `${lines.join('\n')}\n` });
    });
  }

  it('chat.js shows who comes, speaks and goes', async () => {
    const alice = node(['examples/chat.js', 'alice']);
    await alice.printed(/here: alice/);
    const bob = node(['examples/chat.js', 'bob']);
    bob.child.stdin.end('hello\nbye\n');
    expect((await bob.ended).code).to.equal(0);
    await alice.printed(/left\n.*\n/);
    alice.child.stdin.end();
    expect((await alice.ended).stdout).to.equal(
      '* here: alice\n* here: alice, bob\nbob: hello\nbob: bye\n* bob left\n* here: alice\n',
    );
  });
});
