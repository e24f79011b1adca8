/** A map refuses a key with a lone surrogate, and a host package passes on whatever its user gives. */
export const escapeKey = (key: string): string =>
  key.isWellFormed() && !key.startsWith('"') ? key : JSON.stringify(key);

export const unescapeKey = (key: string): string => (key.startsWith('"') ? (JSON.parse(key) as string) : key);
