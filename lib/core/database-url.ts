export type DatabaseKind = 'postgres' | 'mysql';

const SCHEME = /^(jdbc:)?(postgres|postgresql|mysql|mariadb):/i;

/** The kind of database that a URL's scheme names, however malformed the rest is. */
export function databaseKindOf(text: string): DatabaseKind | undefined {
  const scheme = SCHEME.exec(text)?.[2];
  return scheme === undefined ? undefined : /^p/i.test(scheme) ? 'postgres' : 'mysql';
}
