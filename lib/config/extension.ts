import type { Catalog } from './model/catalog.js';
import { repeatedLayer } from './model/composition.js';
import { errorAt, isPosition, withSetting, type Entry, type Setting } from './model/description.js';
import type { Placeholders } from './model/placeholders.js';
import { didYouMean, quote } from './model/wording.js';

/**
 * Applies the entries of a stack to those of the stack that it extends. An entry for a layer of the base sets options
 * of that layer. Any other adds its layer: where `above` or `below` says, or else above the last layer
 * that provides the same service, or else on top.
 */
export function extend(
  base: readonly Entry[],
  changes: readonly Entry[],
  placeholders: Placeholders,
  catalog: Catalog,
): Entry[] {
  const entries = [...base];
  const indexOf = (layer: string) => entries.findIndex(({ name }) => name === layer);
  /** Stacks are listed bottom first, so layers that are added above the same one keep their order. */
  const lastAddedAbove = new Map<string, string>();

  function indexFor(added: Entry, position: Setting): number {
    const { value } = placeholders.fill(position);
    const anchor = typeof value === 'string' ? value.trim() : '';
    if (indexOf(anchor) < 0) throw unknownAnchor(added, position, anchor, entries);
    if (position.name === 'below') return indexOf(anchor);
    const under = lastAddedAbove.get(anchor) ?? anchor;
    lastAddedAbove.set(anchor, added.name);
    return indexOf(under) + 1;
  }

  /** A layer on top would offer its service to nobody. */
  function defaultIndexFor(added: Entry): number {
    const servicesOf = ({ name }: Entry) => catalog.get(name)?.provides ?? [];
    const alike = entries.findLastIndex((entry) =>
      servicesOf(entry).some((service) => servicesOf(added).includes(service)),
    );
    return alike < 0 ? entries.length : alike + 1;
  }

  for (const [place, change] of changes.entries()) {
    const earlier = changes.slice(0, place).find(({ name }) => name === change.name);
    if (earlier) throw repeatedLayer(change.name, change.place, earlier.place);
    const position = positionOf(change);
    const settings = change.settings.filter((setting) => !isPosition(setting));
    const inherited = entries[indexOf(change.name)];
    if (!inherited) {
      entries.splice(position ? indexFor(change, position) : defaultIndexFor(change), 0, {
        ...change,
        settings,
      });
    } else if (position) {
      const cause = `${change.name} is already in the stack that this one extends, and cannot be moved.`;
      throw errorAt(
        position.place,
        'BAD_STACK',
        `${cause} Remove "${position.name}" to set only its options.`,
      );
    } else {
      entries[indexOf(change.name)] = settings.reduce(withSetting, inherited);
    }
  }
  return entries;
}

function positionOf({ name, settings }: Entry): Setting | undefined {
  const [position, second] = settings.filter(
    (setting) => isPosition(setting) && setting.value !== undefined && setting.value !== null,
  );
  if (second)
    throw errorAt(second.place, 'BAD_STACK', `${name} has both "above" and "below". Keep one of them.`);
  return position;
}

function unknownAnchor(added: Entry, position: Setting, anchor: string, entries: readonly Entry[]) {
  const names = entries.map(({ name }) => name);
  const cause = `${added.name} is to go ${position.name} ${quote(anchor)}, but the stack has no such layer.`;
  return errorAt(
    position.place,
    'BAD_STACK',
    `${cause}${didYouMean(anchor, names)} Its layers are ${names.join(', ')}.`,
  );
}
