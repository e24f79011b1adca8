import { loadStack, stackToJson, type LoadOptions, type StackObject } from '../config/index.js';
import { settingText } from '../config/wording.js';

export interface CheckOptions extends LoadOptions {
  readonly json?: boolean;
}

export interface CheckResult {
  /** For standard output. It has no final line break. */
  readonly output: string;
  /** For standard error, so that JSON output stays a stack file. */
  readonly warnings: string[];
}

/** `quorate check`: what a stack resolves to. Throws what is wrong with it. */
export function check(stack: string, { json = false, ...options }: CheckOptions): CheckResult {
  const { layers, warnings } = loadStack(stack, options);
  const resolved = stackToJson(layers);
  return { output: json ? JSON.stringify(resolved, undefined, 2) : listing(stack, resolved), warnings };
}

function listing(stack: string, { protocols }: StackObject): string {
  const lines = protocols.flatMap(({ protocol, ...options }) => [
    protocol,
    ...Object.entries(options).map(([name, value]) => `  ${name} = ${settingText(value) || '(empty)'}`),
  ]);
  return [
    `${stack} is a valid stack. Bottom first, with durations in ms and sizes in bytes:`,
    '',
    ...lines,
  ].join('\n');
}
