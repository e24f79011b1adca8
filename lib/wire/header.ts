import type { LayerDeclaration } from '../core/layer.js';
import type { VariantOf, Variants } from '../core/schema.js';
import { variantCodec, type Codec } from './codec.js';

const codecs = new WeakMap<Variants, Codec<VariantOf<Variants>>>();

/** Made once per declaration, however many channels use it. */
export function headerCodecOf({ header }: LayerDeclaration): Codec<VariantOf<Variants>> | undefined {
  if (header && !codecs.has(header)) codecs.set(header, variantCodec(header));
  return header && codecs.get(header);
}
