import { expect } from 'chai';
import { sandbox } from '../support/processes.js';

const PROGRAM = `
  const { realNetwork } = await import('./dist/lib/runtime/network.js');
  const listening = realNetwork.listen({ host: '127.0.0.1', port: 0 }, () => {});
  console.log(await listening.then((listener) => listener.close().then(() => 'listened'), String));`;

describe("listening under Node's permission model", () => {
  const { node } = sandbox();

  it('works where Node allows it, and otherwise rejects with the flag to pass', async () => {
    const flags = process.allowedNodeEnvironmentFlags;
    const model = flags.has('--permission') ? '--permission' : '--experimental-permission';
    const { stdout } = await node([model, '--allow-fs-read=*', '--input-type=module', '-e', PROGRAM]).ended;
    expect(stdout).to.include(flags.has('--allow-net') ? 'Run with --allow-net' : 'listened');
  });
});
