import { definitionOf, type Catalog } from '../model/catalog.js';
import { repeatedLayer } from '../model/composition.js';
import { errorAt, type Entry, type Place, type StackDescription } from '../model/description.js';
import type { Placeholders } from '../model/placeholders.js';
import type { FilledEntry } from '../model/settings.js';
import { adjust, requireSecret } from './adjustments.js';
import { translateAttributes, type WrittenProtocol } from './attributes.js';
import { Draft, DraftLayer } from './draft.js';
import { settleIdentity } from './identity.js';
import { PROTOCOL_NAMES, protocolNamed, refuseIfUnsupported } from './names.js';
import { inWorkingOrder } from './order.js';
import type { Protocol } from './rules.js';

export interface Translation {
  /** Bottom first. */
  readonly entries: FilledEntry[];
  readonly notes: string[];
  readonly name: string | undefined;
}

/** What JGroups runs without, and our layers do not or should not. */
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
      placeholders.fillAll(entry),
      protocol?.properties ?? {},
      entry.place,
    );
    if (protocol) {
      refuseIfUnsupported(entry.name, entry.place);
      protocols.push({ ...entry, protocol, settings });
      if (protocol.fate.kind === 'becomes')
        fold(layerNamed(protocol.fate.layer, entry.place, entry.name), draft);
    } else {
      const layer = layerNamed(entry.name, entry.place, entry.name);
      for (const setting of settings) layer.settings.set(setting.name, setting);
      draft.layers.push(layer);
    }
  }

  for (const { layer, neededBy, why } of COMPLETIONS) {
    const needer = draft.layer(neededBy);
    if (!needer || draft.layer(layer)) continue;
    draft.layers.push(layerNamed(layer, needer.place, undefined));
    draft.note(needer, `${layer} is added: ${why}`);
  }

  for (const written of protocols) translateAttributes(written, takersOf(written, draft), draft);
  for (const { protocol } of protocols) applyDefaults(protocol, draft);
  for (const written of protocols)
    if (written.protocol.fate.kind === 'security') requireSecret(draft, written, written.name);
  if (!draft.layer('GMS')) throw notAWholeStack(place);

  adjust(draft);
  const name = settleIdentity(draft, passedName);
  return { entries: inWorkingOrder(draft).map(({ entry }) => entry), notes: draft.notes, name };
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
function takersOf(written: WrittenProtocol, draft: Draft): DraftLayer[] {
  const { name, protocol } = written;
  const { fate } = protocol;
  const present = (names: readonly string[]) => draft.layers.filter((layer) => names.includes(layer.name));
  if (fate.kind === 'becomes') {
    if (name !== fate.layer)
      draft.note(written, `${name} becomes ${fate.layer}${fate.why ? `: ${fate.why}` : ''}`);
    return present([fate.layer]);
  }
  if (fate.kind === 'absorbed') {
    const takers = present(fate.layers);
    const layers = fate.layers.join(' and ');
    if (takers.length > 0) draft.note(written, `${name} is absorbed by ${layers}: ${fate.why}`);
    else draft.note(written, `${name} is left out: it serves ${layers}, which the stack lacks`);
    return takers;
  }
  if (fate.kind === 'left out') draft.note(written, `${name} is left out: ${fate.why}`);
  return [];
}

function applyDefaults({ fate, defaults = {} }: Protocol, draft: Draft): void {
  if (fate.kind !== 'becomes') return;
  for (const [option, value] of Object.entries(defaults)) draft.layer(fate.layer)?.setDefault(option, value);
}

const notAWholeStack = (place: Place) =>
  errorAt(
    place,
    'MISSING_SERVICE',
    'No layer provides membership, so the channel would never get a view. Add GMS (pbcast.GMS in JGroups) ' +
      'to the stack or, if this is a part for <include>, open the file that includes it.',
  );
