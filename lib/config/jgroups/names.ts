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
  return BY_NAME.get(name) ?? (!name.includes('.') || ofClass?.fate.kind === 'refused' ? ofClass : undefined);
}

/** What JGroups means by a name, unless a layer that means something else has taken it. */
export function protocolNamed(name: string, catalog: Catalog): Protocol | undefined {
  const protocol = lookUp(name);
  if (!catalog.has(name)) return protocol;
  return protocol?.fate.kind === 'becomes' && protocol.fate.layer === name ? protocol : undefined;
}

/**
 * TCP or FD_ALL alone tells nothing, but a whole stack of JGroups has at least `pbcast.GMS`.
 * A lone entry is no stack in either dialect, and JGroups has such files, for including.
 */
export const isJGroupsStack = (entries: readonly Entry[], catalog: Catalog): boolean =>
  entries.some(({ name }) => protocolNamed(name, catalog) && (!catalog.has(name) || entries.length === 1));

export function refuseIfUnsupported(name: string, place: Place): void {
  const fate = lookUp(name)?.fate;
  if (fate?.kind !== 'refused') return;
  throw errorAt(place, 'UNKNOWN_LAYER', `JGroups' ${name} is not supported: ${fate.why}. ${fate.instead}`);
}
