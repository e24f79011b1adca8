import type { z } from 'zod';
import type { LayerDefinition } from '../../core/layer.js';
import type { Place } from '../model/description.js';
import type { FilledSetting } from '../model/placeholders.js';
import { parseSetting, type FilledEntry } from '../model/settings.js';

/** One of our layers during translation. It collects the settings of the JGroups protocols that it replaces. */
export class DraftLayer {
  /** By option. */
  readonly settings = new Map<string, FilledSetting>();
  /** The attributes that adjustments read, by name. None is empty. */
  readonly inputs = new Map<string, FilledSetting>();

  constructor(
    readonly definition: LayerDefinition,
    readonly place: Place,
    /** The file's name for it, or undefined if it was added. */
    readonly writtenAs: string | undefined,
  ) {}

  get name(): string {
    return this.definition.name;
  }

  get entry(): FilledEntry {
    return { definition: this.definition, place: this.place, settings: [...this.settings.values()] };
  }

  isSet(option: string): boolean {
    return this.settings.get(option)?.value !== undefined;
  }

  /** The checked value of an option, or its default. */
  valueOf(option: string): unknown {
    const schema = this.definition.options?.[option];
    const setting = this.settings.get(option);
    if (schema && setting?.value !== undefined) return parseSetting(this.name, setting, schema);
    return schema?.safeParse(undefined).data;
  }

  input<Value>(attribute: string, schema: z.ZodType<Value>): Value | undefined {
    const setting = this.inputs.get(attribute);
    return setting && parseSetting(this.name, setting, schema);
  }

  set(option: string, value: unknown): void {
    this.settings.set(option, {
      name: option,
      value,
      place: this.place,
      names: [],
      suppliers: [],
      unfilled: [],
    });
  }

  setDefault(option: string, value: unknown): void {
    if (!this.isSet(option)) this.set(option, value);
  }
}

/** A stack during translation, with notes on what was changed. */
export class Draft {
  /** In the order of the file, then those that were added. */
  readonly layers: DraftLayer[] = [];
  readonly #notes: { place: Place; text: string }[] = [];

  /** Where the stack differs from its files, and why, by file and line. */
  get notes(): string[] {
    return this.#notes
      .toSorted((a, b) => a.place.localeCompare(b.place, 'en', { numeric: true }))
      .map(({ place, text }) => `${place}: ${text}.`);
  }

  layer(name: string): DraftLayer | undefined {
    return this.layers.find((layer) => layer.name === name);
  }

  get transport(): DraftLayer | undefined {
    return this.layers.find(({ definition }) => definition.provides?.includes('transport'));
  }

  note({ place }: { readonly place: Place }, text: string): void {
    this.#notes.push({ place, text });
  }
}
