import { databaseKindOf } from '../core/database-url.js';
import { definitionOf, type Catalog } from './model/catalog.js';
import { errorAt, type Place } from './model/description.js';
import type { FilledSetting, Placeholders } from './model/placeholders.js';
import type { FilledEntry } from './model/settings.js';

/* The `discovery` property, which gives any stack a discovery layer. */

export const DISCOVERY_PROPERTY = 'discovery';
/** Stands in for the property. It keeps a database's password off the command line. */
export const DISCOVERY_VARIABLE = 'QUORATE_DISCOVERY';

const KUBERNETES = /^kubernetes(?::|$)/i;

/** The layers that the property chooses between, each with the option that takes its value. */
const OPTIONS = { SQL_PING: 'connection_url', KUBE_PING: 'labels' };

function choiceOf({ value, suppliers, place }: FilledSetting): [layer: keyof typeof OPTIONS, value: string] {
  const text = String(value).trim();
  if (KUBERNETES.test(text)) return ['KUBE_PING', text.replace(KUBERNETES, '').trim()];
  if (databaseKindOf(text)) return ['SQL_PING', text];
  // The value is not shown, since it may hold a password.
  throw errorAt(
    place,
    'BAD_OPTION',
    `The ${suppliers.join(', ')} names no known way to find members. Write postgres://user:password@host/database, ` +
      'mysql://user:password@host/database or kubernetes:app=shop. For a list of addresses, set the property hosts.',
  );
}

const hasValue = ({ settings }: FilledEntry, option: string): boolean =>
  settings.some(({ name, value }) => name === option && value !== undefined);

/** With no list of hosts, TCPPING and PING scan ports or multicast, and would find members that the choice leaves out. */
function givesWay(entry: FilledEntry): boolean {
  const { name } = entry.definition;
  return name === 'TCPPING' || name === 'PING' ? !hasValue(entry, 'initial_hosts') : name in OPTIONS;
}

/**
 * Puts in the layer that the property chooses. Call it when the stack's own placeholders have all been filled, since a
 * stack that has a use of its own for the name keeps it.
 */
export function withDiscovery(
  entries: readonly FilledEntry[],
  placeholders: Placeholders,
  catalog: Catalog,
  place: Place,
): readonly FilledEntry[] {
  const isTaken =
    placeholders.mentioned.includes(DISCOVERY_PROPERTY) ||
    entries.some(({ definition }) => definition.options?.[DISCOVERY_PROPERTY]);
  const last = entries.findLastIndex(({ definition }) => definition.provides?.includes('discovery'));
  // LOOPBACK is its own discovery, and reaches nobody.
  if (isTaken || entries[last]?.definition.provides?.includes('transport')) return entries;

  // A property that is empty turns the variable off.
  const inherited = placeholders.unusedProperties.includes(DISCOVERY_PROPERTY)
    ? []
    : [placeholders.fill({ name: DISCOVERY_PROPERTY, value: `\${${DISCOVERY_VARIABLE}}`, place })];
  const [given] = placeholders.override(inherited, { [DISCOVERY_PROPERTY]: DISCOVERY_PROPERTY }, place);
  if (given?.value === undefined) return entries;

  const [name, value] = choiceOf(given);
  const option = OPTIONS[name];
  const written = entries.find(({ definition }) => definition.name === name);
  const entry = written ?? { definition: definitionOf({ name, place }, catalog, []), place, settings: [] };
  const others = entry.settings.filter((setting) => setting.name !== option);
  const chosen =
    value === '' ? entry : { ...entry, settings: [...others, { ...given, name: option, value }] };
  const height = Math.max(last, 0) + 1;
  const kept = (some: readonly FilledEntry[]) => some.filter((each) => !givesWay(each));
  return [...kept(entries.slice(0, height)), chosen, ...kept(entries.slice(height))];
}
