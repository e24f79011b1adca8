import { errorCodes } from '../lib/core/errors.js';
import * as objects from '../lib/objects/protocol.js';
import * as zookeeper from '../lib/zookeeper/client/errors.js';
import { code, GENERATED, table } from './docs/markdown.js';

const EXAMPLE = `\`\`\`js
try {
  await counter.add(1, { timeout: 2000 });
} catch (error) {
  if (error.code === 'TIMEOUT') console.log('Nothing was added, so it is safe to try again.');
  else if (error.code === 'OUTCOME_UNKNOWN') console.log('The 1 may have been added.');
  else throw error;
}
\`\`\``;

const rowsOf = (codes) => Object.entries(codes).map(([name, facts]) => [code(name), facts].flat());

/** The manual's page of error codes, in Markdown. */
export const errorsPage = () =>
  [
    GENERATED,
    '# Errors',
    'Every error that Quorate raises has a `code`. Test the code rather than the message: codes stay the same from one ' +
      'release to the next, and messages do not. The message gives the details, and says what to do.',
    EXAMPLE,
    '## QuorateError',
    '"Nothing was done" means that the call had no effect. "The member stopped" means that the channel serves no more calls, and reports the ' +
      "error from `connect()` or as an `'error'` event. [Limits](limits.md) gives the limits and the default timeouts.",
    table(['Code', 'Meaning'], rowsOf(errorCodes)),
    '## Refusals of an object service',
    'An object service refuses a request with one of these as its `error.code`. [Objects over HTTP](../guides/objects.md) explains each.',
    table(['Code', 'HTTP status'], rowsOf(objects.REFUSALS)),
    '## ZooKeeperError',
    'The [ZooKeeper client](../guides/zookeeper-client.md) raises these for failures that only ZooKeeper has. For those that ' +
      'any call can have, such as `TIMEOUT`, it raises a `QuorateError`.',
    table(['Code', 'Status on the wire', 'Cause', 'What to do'], rowsOf(zookeeper.REFUSALS)),
  ].join('\n\n');
