import { definitionOf, type Catalog } from '../model/catalog.js';
import { repeatedLayer } from '../model/composition.js';
import { errorAt, type Entry, type Place, type StackDescription } from '../model/description.js';
import type { FilledSetting, Placeholders } from '../model/placeholders.js';
import type { FilledEntry } from '../model/settings.js';
import { adjust, requireSecret } from './adjustments.js';
import { translateAttributes, type WrittenProtocol } from './attributes.js';
import { Draft, DraftLayer } from './draft.js';
import { resolveIdentity } from './identity.js';
import { PROTOCOL_NAMES, protocolNamed, refuseIfUnsupported } from './names.js';
import { inWorkingOrder } from './order.js';
import type { Protocol } from './rules.js';

export interface Translation {
  /** Bottom first. */
  readonly entries: FilledEntry[];
  readonly notes: string[];
  readonly name: string | undefined;
}

/** Layers that a JGroups stack may lack and that ours need. They are added. */
const COMPLETIONS = [
  { layer: 'NAKACK', neededBy: 'GMS', why: 'GMS needs reliable multicasts' },
  { layer: 'UNICAST', neededBy: 'GMS', why: 'GMS needs reliable unicasts' },
  { layer: 'FRAG', neededBy: 'GMS', why: 'without it, a message could not be larger than a frame' },
  {
    layer: 'FD_SOCK',
    neededBy: 'VERIFY_SUSPECT',
    why: 'it notices a killed member at once, and needs no port of its own',
  },
  { layer: 'REPLICA', neededBy: 'RAFT', why: 'it hosts the state machines of RAFT' },
];

/** Turns a stack in JGroups' names into one in ours. */
export function translateStack(
  { entries, place }: StackDescription,
  catalog: Catalog,
  placeholders: Placeholders,
  passedName: string | undefined,
): Translation {
  const draft = new Draft();
  const layerNamed = (name: string, at: Place, writtenAs: string | undefined) =>
    new DraftLayer(definitionOf({ name, place: at }, catalog, PROTOCOL_NAMES), at, writtenAs);

  const protocols: WrittenProtocol[] = [];
  for (const entry of entries) {
    const first = entries.find(({ name }) => name === entry.name);
    if (first && first !== entry) throw repeatedLayer(entry.name, entry.place, first.place);
    const protocol = protocolIn(entry, draft, catalog);
    const settings = placeholders.override(
      withVariables(placeholders.fillAll(entry), protocol, placeholders, entry.place),
      protocol?.properties ?? {},
      entry.place,
    );
    if (protocol) {
      refuseIfUnsupported(entry.name, entry.place);
      protocols.push({ ...entry, protocol, settings });
      if (protocol.outcome.kind === 'becomes')
        fold(layerNamed(protocol.outcome.layer, entry.place, entry.name), draft);
    } else {
      const layer = layerNamed(entry.name, entry.place, entry.name);
      for (const setting of settings) layer.settings.set(setting.name, setting);
      draft.layers.push(layer);
    }
  }

  for (const { layer, neededBy, why } of COMPLETIONS) {
    const dependent = draft.layer(neededBy);
    if (!dependent || draft.layer(layer)) continue;
    draft.layers.push(layerNamed(layer, dependent.place, undefined));
    draft.note(dependent, `${layer} is added: ${why}`);
  }

  for (const written of protocols) translateAttributes(written, targetsOf(written, draft), draft);
  for (const { protocol } of protocols) applyDefaults(protocol, draft);
  for (const written of protocols)
    if (written.protocol.outcome.kind === 'security') requireSecret(draft, written, written.name);
  if (!draft.layer('GMS')) throw notAWholeStack(place);

  adjust(draft);
  const name = resolveIdentity(draft, passedName);
  return { entries: inWorkingOrder(draft).map(({ entry }) => entry), notes: draft.notes, name };
}

/** Replaces attributes with the values of the variables that JGroups reads for them. */
function withVariables(
  settings: readonly FilledSetting[],
  protocol: Protocol | undefined,
  placeholders: Placeholders,
  place: Place,
): FilledSetting[] {
  const given = Object.entries(protocol?.variables ?? {})
    .map(([name, variables]) => placeholders.fill({ name, value: `\${${variables.join()}}`, place }))
    .filter(({ value }) => value !== undefined);
  return [...settings.filter(({ name }) => !given.some((other) => other.name === name)), ...given];
}

function protocolIn({ name }: Entry, { transport }: Draft, catalog: Catalog): Protocol | undefined {
  // Over SHARED_LOOPBACK, PING asks the members of this process and not the network.
  const isLocal = /(^|\.)PING$/.test(name) && transport?.writtenAs?.endsWith('SHARED_LOOPBACK') === true;
  return protocolNamed(isLocal ? 'LOCAL_PING' : name, catalog);
}

/** Protocols that do one job, such as FD and FD_ALL, share one layer. Two transports are a mistake. */
function fold(layer: DraftLayer, draft: Draft): void {
  const { transport } = draft;
  if (transport && layer.definition.provides?.includes('transport'))
    throw repeatedLayer('A transport', layer.place, transport.place);
  if (!draft.layer(layer.name)) draft.layers.push(layer);
}

/** The layers that take a protocol's job. Notes what became of it. */
function targetsOf(written: WrittenProtocol, draft: Draft): DraftLayer[] {
  const { name, protocol } = written;
  const { outcome } = protocol;
  const present = (names: readonly string[]) => draft.layers.filter((layer) => names.includes(layer.name));
  if (outcome.kind === 'becomes') {
    if (name !== outcome.layer)
      draft.note(written, `${name} becomes ${outcome.layer}${outcome.why ? `: ${outcome.why}` : ''}`);
    return present([outcome.layer]);
  }
  if (outcome.kind === 'absorbed') {
    const targets = present(outcome.layers);
    const layers = outcome.layers.join(' and ');
    if (targets.length > 0) draft.note(written, `${name} is absorbed by ${layers}: ${outcome.why}`);
    else draft.note(written, `${name} is left out: it serves ${layers}, which the stack lacks`);
    return targets;
  }
  if (outcome.kind === 'left out') draft.note(written, `${name} is left out: ${outcome.why}`);
  return [];
}

function applyDefaults({ outcome, defaults = {} }: Protocol, draft: Draft): void {
  if (outcome.kind !== 'becomes') return;
  for (const [option, value] of Object.entries(defaults))
    draft.layer(outcome.layer)?.setDefault(option, value);
}

const notAWholeStack = (place: Place) =>
  errorAt(
    place,
    'MISSING_SERVICE',
    'No layer provides membership, so the channel would never get a view. Add GMS (pbcast.GMS in JGroups) ' +
      'to the stack or, if this is a part for <include>, open the file that includes it.',
  );
