import { loadStack, stackToJson, type LoadOptions, type StackObject } from '../config/index.js';
import { jsonValue, optionFacts } from '../config/model/option-facts.js';
import { settingText } from '../config/model/wording.js';
import { isLoopback } from '../core/address.js';
import type { ConfiguredLayer } from '../core/layer.js';

export interface CheckOptions extends LoadOptions {
  readonly json?: boolean;
}

export interface CheckResult {
  /** For standard output. It has no final line break. */
  readonly output: string;
  /** For standard error, so that JSON output stays a stack file. */
  readonly warnings: string[];
  /** Also for standard error: one for each property that has no effect. */
  readonly propertyWarnings: string[];
}

/** `quorate check`: what a stack resolves to. Throws what is wrong with it. */
export function check(stack: string, { json = false, ...options }: CheckOptions): CheckResult {
  const { layers, warnings, propertyWarnings, notes, name } = loadStack(stack, options);
  const resolved = stackToJson(layers);
  const lostName =
    json && name !== undefined ? [`A JSON stack has no raft_id. Pass "${name}" as the member's name.`] : [];
  return {
    output: json ? JSON.stringify(resolved, undefined, 2) : listing(stack, resolved, layers, notes),
    warnings: [...warnings, ...layers.flatMap(startWarnings), ...lostName],
    propertyWarnings,
  };
}

/** What would keep a valid stack from starting. Nothing is resolved, so a host name may be anywhere. */
function startWarnings({ definition, options }: ConfiguredLayer): string[] {
  const { require_secret: requiresSecret, allow_insecure: allowsInsecure, bind_addr: bindAddress } = options;
  if (options.secret || options.tls_cert) return [];
  if (requiresSecret === true) {
    return [
      `${definition.name} has require_secret, so the stack will not start without a secret, even with allow_insecure.`,
    ];
  }
  if (allowsInsecure !== false || typeof bindAddress !== 'string') return [];
  if (bindAddress.split(',').every((choice) => meansLoopback(choice.trim()))) return [];
  return [
    `${definition.name} bind_addr="${bindAddress}" may be beyond loopback, where the stack will not start as it is. ` +
      'Give it a secret, as the property secret or in QUORATE_SECRET. Or, on a network that you trust, set the property allow_insecure to true.',
  ];
}

const meansLoopback = (address: string): boolean =>
  isLoopback(address) || /^(localhost|loopback)$/i.test(address);

/** A JSON stack has a placeholder for a database's URL. A reader wants to see which database it is. */
function databasesOf({ definition, options }: ConfiguredLayer): Record<string, unknown> {
  const urls = optionFacts(definition).filter(({ type }) => type?.kind === 'url');
  return Object.fromEntries(urls.map(({ name, type }) => [name, jsonValue(type, options[name])]));
}

function listing(
  stack: string,
  { protocols }: StackObject,
  layers: readonly ConfiguredLayer[],
  notes: readonly string[],
): string {
  const databases = layers.map(databasesOf);
  const lines = protocols.flatMap(({ protocol, ...options }, height) => [
    protocol,
    ...Object.entries({ ...options, ...databases[height] }).map(
      ([name, value]) => `  ${name} = ${settingText(value) || '(empty)'}`,
    ),
  ]);
  return [
    `${stack} is a valid stack. Bottom first, with durations in ms and sizes in bytes:`,
    '',
    ...lines,
    ...(notes.length > 0 ? ['', 'Translated from JGroups:', '', ...notes] : []),
  ].join('\n');
}
