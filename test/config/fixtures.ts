import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { loadStack } from '../../lib/config/index.js';
import { QuorateError } from '../../lib/core/errors.js';
import { defineLayer } from '../../lib/core/layer.js';
import { option } from '../../lib/core/options.js';

export const layer = (declaration) => defineLayer(declaration, () => ({}));

export const definitions = [
  layer({
    name: 'WIRE',
    summary: 'Carries messages.',
    provides: ['transport'],
    options: {
      bind_port: option.integer({ max: 65535 }).default(7800).describe('The port to listen on.'),
      label: option.text().describe('Any text | at all.').optional(),
      hosts: option.addresses().prefault('127.0.0.1:7800'),
      buffer: option.size().prefault('64K'),
      no_delay: option.flag().default(false),
      mode: option.choice('fast', 'safe').default('safe'),
    },
  }),
  layer({ name: 'PIGEON', provides: ['transport'] }),
  layer({
    name: 'GROUP',
    requires: ['transport'],
    provides: ['membership'],
    options: { interval: option.duration().default(1000), timeout: option.duration().default(6000) },
    check: ({ interval, timeout }) =>
      timeout > interval ? undefined : { option: 'timeout', message: 'It must be longer than interval.' },
  }),
  layer({
    name: 'VOTE',
    requires: ['membership'],
    provides: ['consensus'],
    options: { members: option.names() },
  }),
];

export const load = (source, options = {}) => loadStack(source, { definitions, environment: {}, ...options });

/** The smallest valid stack, with these settings on its transport. */
export const stackWith = (settings) => ({
  protocols: [{ protocol: 'WIRE', ...settings }, { protocol: 'GROUP' }],
});

export const stackOf = (...names) => ({ protocols: names.map((protocol) => ({ protocol })) });

/** Asserts that the action throws a QuorateError with this code, whose message holds each of the parts. */
export function expectRefusal(action, code, ...parts) {
  const thrown = expect(action).to.throw(QuorateError);
  thrown.and.satisfy((error) => {
    expect(error.code, error.message).to.equal(code);
    for (const part of parts) expect(error.message).to.include(part);
    return true;
  });
}

/** Call it inside `describe`. Returns a function that saves a file in a folder that lasts for that suite. */
export function scratchFiles() {
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), 'quorate-stacks-'))));
  after(() => rmSync(folder, { recursive: true }));
  return (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
}
