import type { Catalog } from '../model/catalog.js';
import { errorAt, type Entry, type Place } from '../model/description.js';
import type { Protocol } from './rules.js';
import { PROTOCOLS } from './table.js';

const withoutPackage = (name: string) => name.slice(name.lastIndexOf('.') + 1);

const BY_NAME = new Map(Object.entries(PROTOCOLS));
const BY_CLASS = new Map([...BY_NAME].map(([name, protocol]) => [withoutPackage(name), protocol]));

export const PROTOCOL_NAMES = [...BY_NAME.keys()];

function lookUp(written: string): Protocol | undefined {
  const name = written.replace(/^org\.jgroups\.protocols\./, '');
  const ofClass = BY_CLASS.get(withoutPackage(name));
  // A class of another package may do anything, so only a refusal holds for it too.
  return (
    BY_NAME.get(name) ?? (!name.includes('.') || ofClass?.outcome.kind === 'refused' ? ofClass : undefined)
  );
}

/** The JGroups protocol of that name, unless one of our layers has the name and does another job. */
export function protocolNamed(name: string, catalog: Catalog): Protocol | undefined {
  const protocol = lookUp(name);
  if (!catalog.has(name)) return protocol;
  return protocol?.outcome.kind === 'becomes' && protocol.outcome.layer === name ? protocol : undefined;
}

/**
 * Whether the stack uses a name that only JGroups has, such as `pbcast.GMS`. TCP and FD_ALL exist on both sides.
 * A file with a single JGroups protocol also counts: JGroups has such files for including, and they get their own error.
 */
export const isJGroupsStack = (entries: readonly Entry[], catalog: Catalog): boolean =>
  entries.some(({ name }) => protocolNamed(name, catalog) && (!catalog.has(name) || entries.length === 1));

export function refuseIfUnsupported(name: string, place: Place): void {
  const outcome = lookUp(name)?.outcome;
  if (outcome?.kind !== 'refused') return;
  throw errorAt(
    place,
    'UNKNOWN_LAYER',
    `JGroups' ${name} is not supported: ${outcome.why}. ${outcome.instead}`,
  );
}
