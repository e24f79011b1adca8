import { createHash } from 'node:crypto';

function uuidOf(number) {
  const hex = createHash('md5').update(`${number}`).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** The key with this number, by the name of its pattern. */
export const KEYS = {
  short: (number) => `key-${number}`,
  uuid: uuidOf,
  prefix: (number) => `tenants/acme-corporation/regions/eu-central-1/services/checkout/instances/${number}`,
  unicode: (number) => `${['пользователь', '用户', 'χρήστης', 'café🍰'][number % 4]}:${number}`,
};

/**
 * By the name of their kind: `make` gives a value of about `bytes` as JSON, and `stampOf` reads its stamp back. No two
 * writes have the same stamp, since a map does nothing for a value that it has already.
 */
export const VALUES = {
  text(bytes) {
    const padding = Buffer.alloc(bytes - 10, 'x').toString();
    return { make: (stamp) => `${1e7 + (stamp % 9e7)}${padding}`, stampOf: (text) => text.slice(0, 8) - 1e7 };
  },
  record: () => ({
    make: (stamp) => ({
      stamp,
      name: 'Ada Lovelace',
      tags: ['admin', 'beta'],
      address: { city: 'London', zip: 'W1' },
    }),
    stampOf: ({ stamp }) => stamp,
  }),
};

export const randomBelow = (count) => Math.floor(Math.random() * count);

export function checkEqual(what, actual, expected) {
  if (actual !== expected) throw new Error(`${what} is ${actual}, and should be ${expected}.`);
}
