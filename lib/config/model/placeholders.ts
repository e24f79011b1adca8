import { QuorateError } from '../../core/errors.js';
import type { Entry, Place, Setting } from './description.js';
import { namesIn, parseTemplate, type Placeholder, type Template } from './template.js';
import { quoteValue } from './wording.js';

/**
 * Values for a stack, by name. A property fills the `${...}` placeholders of its name. If there are none, it sets the
 * option of its name, such as `session_timeout` or `'REPLICA.session_timeout'`. An array stands for its items, separated
 * by commas.
 */
export type Properties = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export type Environment = Readonly<Record<string, string | undefined>>;

/** A setting with its placeholders filled. Its `value` is undefined if it came out empty. */
export interface FilledSetting extends Setting {
  /** The names that its placeholders mention. */
  readonly names: readonly string[];
  /** Where the text for its placeholders came from, such as "property bind_port". */
  readonly suppliers: readonly string[];
  /** The placeholders that had neither a value nor a default, by their first name. */
  readonly unfilled: readonly string[];
  /** What a JGroups file calls it, such as "MFC max_credits". */
  readonly writtenAs?: string;
}

/** Fills placeholders from properties and the environment, and records which properties were asked for. */
export class Placeholders {
  readonly #properties = new Map<string, string>();
  readonly #environment: Environment;
  readonly #mentioned = new Set<string>();

  constructor(properties: Properties, environment: Environment) {
    this.#environment = environment;
    for (const [name, value] of Object.entries(properties)) {
      if (value !== undefined) this.#properties.set(name, propertyText(name, value));
    }
  }

  /** The names that the settings filled so far mention. */
  get mentioned(): string[] {
    return [...this.#mentioned];
  }

  get unusedProperties(): string[] {
    return [...this.#properties.keys()].filter((name) => !this.#mentioned.has(name));
  }

  fillAll({ settings }: Entry): FilledSetting[] {
    return settings.map((setting) => this.fill(setting));
  }

  /**
   * Replaces settings with the values of properties. `properties` maps a setting's name to a property's. The
   * environment is not read, because a stack that names no variable should not change with one.
   */
  override(
    settings: readonly FilledSetting[],
    properties: Readonly<Record<string, string>>,
    place: Place,
  ): FilledSetting[] {
    const byName = new Map(settings.map((setting) => [setting.name, setting]));
    for (const [name, property] of Object.entries(properties)) {
      this.#mentioned.add(property);
      const value = this.#properties.get(property);
      if (isEmpty(value) || byName.get(name)?.names.includes(property)) continue;
      byName.set(name, {
        name,
        value,
        place,
        names: [property],
        suppliers: [`property ${property}`],
        unfilled: [],
      });
    }
    return [...byName.values()];
  }

  fill(setting: Setting): FilledSetting {
    const trace: Trace = { names: [], suppliers: [], unfilled: [] };
    const fillText = (value: unknown) => {
      if (typeof value !== 'string') return value;
      const template = parseTemplate(value, setting.place, quoteValue(setting.name, value));
      for (const name of namesIn(template)) trace.names.push(name);
      return this.#expand(template, trace);
    };
    const value = Array.isArray(setting.value) ? setting.value.map(fillText) : fillText(setting.value);
    for (const name of trace.names) this.#mentioned.add(name);
    return { ...setting, ...trace, value: isEmpty(value) ? undefined : value };
  }

  #expand(template: Template, trace: Trace): string {
    return template.map((part) => (typeof part === 'string' ? part : this.#lookUp(part, trace))).join('');
  }

  // What is found is never parsed, so a property may hold any text, `${` included.
  #lookUp({ names, fallback }: Placeholder, trace: Trace): string {
    for (const name of names) {
      const property = this.#properties.get(name);
      // Files for Infinispan, Keycloak and WildFly write a variable as env.NAME.
      const variable = [name, name.replace(/^env\./, '')].find((each) =>
        Object.hasOwn(this.#environment, each),
      );
      const text = property ?? (variable === undefined ? undefined : this.#environment[variable]);
      if (text === undefined) continue;
      trace.suppliers.push(`${property === undefined ? 'environment variable' : 'property'} ${name}`);
      return text;
    }
    if (fallback) {
      trace.suppliers.push(`the default of \${${names.join(',')}}`);
      return this.#expand(fallback, trace);
    }
    trace.unfilled.push(...names.slice(0, 1));
    return '';
  }
}

interface Trace {
  names: string[];
  suppliers: string[];
  unfilled: string[];
}

/** `[]` is not empty in this sense: it is how JSON asks for a list with nothing in it. */
function isEmpty(value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0 && value.every(isEmpty);
  return value === undefined || value === null || (typeof value === 'string' && value.trim() === '');
}

function propertyText(name: string, value: unknown): string {
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean')
    return String(value);
  if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return value.join(',');
  throw new QuorateError(
    'BAD_OPTION',
    `The property ${name} is ${quoteValue(name, value)}. Give a string, a number, a boolean or an array of strings.`,
  );
}
