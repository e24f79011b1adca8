import { MAX_TTL_MS } from '../../blocks/map/arguments.js';

/** The nearest `ttl` that a map takes. Its longest is 139 years. */
export const clampTtl = (ms: number): number => Math.min(Math.max(ms, 1), MAX_TTL_MS);
