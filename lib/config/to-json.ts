import type { ConfiguredLayer } from '../core/layer.js';
import { isConfidential } from '../core/options.js';
import type { StackObject } from './object.js';
import { jsonValue, optionFacts } from './model/option-facts.js';
import { escapePlaceholders } from './model/template.js';

/** A checked stack with all defaults, durations in ms and sizes in bytes. Secrets become placeholders. */
export function stackToJson(layers: readonly ConfiguredLayer[]): StackObject {
  return {
    protocols: layers.map(({ definition, options }) => {
      const settings = optionFacts(definition)
        .filter(({ name }) => Object.hasOwn(options, name))
        .map(
          ({ name, type }) =>
            [name, isConfidential(type) ? `\${${name}}` : escaped(jsonValue(type, options[name]))] as const,
        );
      return { protocol: definition.name, ...Object.fromEntries(settings) };
    }),
  };
}

const escapedText = (value: unknown) => (typeof value === 'string' ? escapePlaceholders(value) : value);
const escaped = (value: unknown) => (Array.isArray(value) ? value.map(escapedText) : escapedText(value));
