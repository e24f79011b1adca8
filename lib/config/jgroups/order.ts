import type { Draft, DraftLayer } from './draft.js';

/** An order that always works, bottom first. The layers of one row may stand in any order. */
const ROWS = [
  ['TCP', 'UDP', 'LOOPBACK'],
  ['TCPPING', 'PING', 'DNS_PING', 'KUBE_PING', 'FILE_PING', 'SQL_PING'],
  ['MERGE', 'FD_SOCK', 'FD_ALL'],
  ['VERIFY_SUSPECT'],
  ['NAKACK'],
  ['UNICAST'],
  ['GMS'],
  ['FRAG'],
  ['COMPRESS'],
  ['SEQUENCER'],
  ['STATE_TRANSFER'],
  ['RAFT'],
  ['REPLICA'],
];

const rowOf = ({ name }: DraftLayer): number => ROWS.findIndex((row) => row.includes(name));

/** The layers bottom first. Notes each one that had to move. */
export function inWorkingOrder(draft: Draft): DraftLayer[] {
  const written = draft.layers.filter(({ writtenAs }) => writtenAs !== undefined);

  /** A user's layer stays above all that it was above, and right under the next layer of the file. */
  function heightOf(layer: DraftLayer): number {
    if (rowOf(layer) >= 0) return rowOf(layer);
    const place = written.indexOf(layer);
    const floor = Math.max(-1, ...written.slice(0, place).map(rowOf));
    const rowsAbove = written.slice(place).map(rowOf);
    if (floor >= 0 && rowsAbove.includes(floor)) return floor;
    return Math.min(ROWS.length, ...rowsAbove.filter((row) => row > floor)) - 0.5;
  }

  const ordered = draft.layers.toSorted((a, b) => heightOf(a) - heightOf(b));
  for (const [place, layer] of written.entries()) {
    const passed = written.slice(place).filter((later) => ordered.indexOf(later) < ordered.indexOf(layer));
    if (passed.length === 0) continue;
    const names = passed.map(({ name }) => name).join(', ');
    draft.note(layer, `${layer.name} is moved above ${names}: the layers here work in that order`);
  }
  return ordered;
}
