import { readFileSync } from 'node:fs';

/** A ready stack as an object, with options added by layer name. A layer set to null is left out. */
export function stackWith(name, changes) {
  const { protocols } = JSON.parse(
    readFileSync(new URL(`../../stacks/${name}.json`, import.meta.url), 'utf8'),
  );
  return {
    protocols: protocols
      .filter(({ protocol }) => changes[protocol] !== null)
      .map((layer) => ({ ...layer, ...changes[layer.protocol] })),
  };
}

/** A copy of a stack with one more layer just above `below`. */
export const withLayer = ({ protocols }, below, layer) => ({
  protocols: protocols.flatMap((existing) => (existing.protocol === below ? [existing, layer] : [existing])),
});
