import * as z from 'zod';
import type { LayerDefinition } from '../core/layer.js';
import { EXTENDS_KEY, LAYER_KEY } from './model/description.js';
import { optionFacts, type OptionFacts } from './model/option-facts.js';
import { READY_STACKS } from './ready-stacks.js';

export type JsonSchema = Readonly<Record<string, unknown>>;

const PLACEHOLDER = { $ref: '#/definitions/placeholder' };
const POSITION = { $ref: '#/definitions/position' };

/** The JSON Schema of stack files, for editors. The loader accepts more spellings, such as `TRUE`, and checks more. */
export function stackJsonSchema(definitions: readonly LayerDefinition[]): JsonSchema {
  const entry = {
    type: 'object',
    required: [LAYER_KEY],
    // The open alternative leaves room for users' own layers; the list still drives completion.
    properties: {
      [LAYER_KEY]: { anyOf: [{ enum: definitions.map(({ name }) => name) }, { type: 'string' }] },
    },
    // Unlike `oneOf`, this lets an editor report a mistake against the one layer that was meant.
    allOf: definitions.map((definition) => ({
      if: { required: [LAYER_KEY], properties: { [LAYER_KEY]: { const: definition.name } } },
      then: layerSchema(definition),
    })),
  };
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Quorate stack',
    type: 'object',
    required: ['protocols'],
    additionalProperties: false,
    properties: {
      $schema: { type: 'string' },
      [EXTENDS_KEY]: {
        description: 'The stack to start from: the name of a ready stack, or the path of a file.',
        anyOf: [{ enum: [...READY_STACKS.keys()] }, { type: 'string' }],
      },
      protocols: { description: 'The layers, bottom first.', type: 'array', minItems: 1, items: entry },
    },
    definitions: {
      placeholder: { type: 'string', pattern: String.raw`\$\{.+\}` },
      position: { description: 'With "extends": the layer that this new one goes next to.', type: 'string' },
    },
  };
}

function layerSchema(definition: LayerDefinition): JsonSchema {
  const options = optionFacts(definition);
  return {
    required: options.filter(({ required }) => required).map(({ name }) => name),
    additionalProperties: false,
    properties: {
      [LAYER_KEY]: { const: definition.name, ...described(definition.summary) },
      above: POSITION,
      below: POSITION,
      ...Object.fromEntries(options.map((facts) => [facts.name, optionSchema(facts)])),
    },
  };
}

const described = (description: string | undefined) => (description === undefined ? {} : { description });

const optionSchema = (facts: OptionFacts): JsonSchema => ({
  ...described(facts.description),
  ...(facts.defaultValue === undefined ? {} : { default: facts.defaultValue }),
  anyOf: [...forms(facts), PLACEHOLDER],
});

function forms({ type, schema }: OptionFacts): JsonSchema[] {
  switch (type?.kind) {
    case 'duration':
    case 'size':
    case 'integer':
      return [
        { type: 'integer', minimum: type.min, maximum: type.max },
        { type: 'string', pattern: quantityPattern(type.units) },
      ];
    case 'flag':
      return [{ enum: [true, false, 'true', 'false'] }];
    case 'choice':
      return [{ enum: type.choices }];
    case 'url':
      return [{ type: 'string' }];
    case 'text':
    case 'password':
      return [{ type: 'string' }, { type: 'number' }];
    case 'names':
    case 'addresses':
    case 'secrets':
      return [{ type: 'array', items: { type: 'string' } }, { type: 'string' }];
    case undefined: {
      const plain = z.toJSONSchema(schema, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
      return [Object.fromEntries(Object.entries(plain).filter(([key]) => key !== '$schema'))];
    }
  }
}

/** JSON Schema patterns take no flags, so each letter of a unit is given in both cases. */
function quantityPattern(units: readonly string[]): string {
  const spellings = units
    .filter((unit) => unit !== '')
    .map((unit) => unit.replace(/./g, (letter) => `[${letter}${letter.toUpperCase()}]`));
  const withUnit = spellings.length > 0 ? String.raw`|(\d*\.)?\d+ *(${spellings.join('|')})` : '';
  return String.raw`^(-?\d+${withUnit})$`;
}
