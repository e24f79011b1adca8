import type { LayerDefinition } from '../core/layer.js';
import { optionFacts, type OptionFacts } from './model/option-facts.js';
import { anyOf, settingText } from './model/wording.js';

const INTRODUCTION = [
  'This page lists the built-in layers and their options. It is generated from their declarations by `npm run generate`.',
  'A layer may require services, which layers below it must provide. [Stacks](../guides/stacks.md) shows how to set an ' +
    'option, how to add a layer to a stack, and how to write a value of each type.',
];

/** The manual's page of layers and options, in Markdown. */
export function layerReference(definitions: readonly LayerDefinition[]): string {
  return `${['# Layers and options', ...INTRODUCTION, ...definitions.flatMap(section)].join('\n\n')}\n`;
}

const code = (text: string) => `\`${text}\``;

function section(definition: LayerDefinition): string[] {
  const { name, summary, requires = [], provides = [] } = definition;
  const services = Object.entries({ Requires: requires, Provides: provides })
    .filter(([, names]) => names.length > 0)
    .map(([label, names]) => `${label} ${names.map(code).join(', ')}.`);
  const options = optionFacts(definition);
  const paragraphs = [
    `## ${name}`,
    summary ?? '',
    services.join(' '),
    options.length > 0 ? table(options) : 'No options.',
  ];
  return paragraphs.filter((paragraph) => paragraph !== '');
}

function table(options: readonly OptionFacts[]): string {
  const rows = [
    ['Option', 'Type', 'Default', 'Meaning'],
    ['---', '---', '---', '---'],
    ...options.map((facts) => [
      code(facts.name),
      typeText(facts),
      defaultText(facts),
      facts.description ?? '',
    ]),
  ];
  const cell = (text: string) => text.replaceAll('|', '\\|').replaceAll('\n', ' ');
  return rows.map((row) => `| ${row.map(cell).join(' | ')} |`).join('\n');
}

function typeText({ type }: OptionFacts): string {
  if (type === undefined) return 'custom';
  return type.kind === 'choice' ? anyOf(type.choices.map(code)) : type.kind;
}

function defaultText({ type, required, defaultValue }: OptionFacts): string {
  if (required) return 'required';
  if (defaultValue === undefined) return 'none';
  const text = settingText(defaultValue);
  if (text === '') return 'empty';
  const unit = type?.kind === 'duration' ? ' ms' : type?.kind === 'size' ? ' bytes' : '';
  return code(text) + unit;
}
