/** ZooKeeper bans these UTF-16 units, and so every character beyond the basic plane. */
const BANNED = /[^\u0020-\u007e\u00a0-\ud7ff\uf900-\uffef]/;
const BAD_STEP = /\/\.{0,2}(?:\/|$)/;

/** Completes "The path ...", or is undefined for a valid one. */
export function pathProblem(path: string): string | undefined {
  if (path === '/') return undefined;
  if (!path.startsWith('/')) return 'must start with "/"';
  if (path.endsWith('/')) return 'must not end with "/"';
  if (BAD_STEP.test(path)) return 'must have no step that is empty, "." or ".."';
  const at = path.search(BANNED);
  return at < 0 ? undefined : `has a character that ZooKeeper does not allow, at index ${at}`;
}

/** The root's parent is the root. */
export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf('/')) || '/';

export const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

export const childOf = (parent: string, name: string): string =>
  parent === '/' ? `/${name}` : `${parent}/${name}`;
