import { formatAddress, parseAddress, type Address } from './address.js';
import { HIDDEN, Secret } from './secret.js';

/** PostgreSQL, or MySQL and MariaDB. */
export type DatabaseKind = 'postgres' | 'mysql';

/** How far a connection to a database is protected. The names and their meanings are PostgreSQL's. */
export type SslMode = 'disable' | 'prefer' | 'require' | 'verify-ca' | 'verify-full';

/** What a database's URL says. */
export interface DatabaseUrl {
  /** What the scheme names. */
  readonly kind: DatabaseKind;
  /** The servers to try in turn. A host that begins with a slash is the path of a Unix socket. */
  readonly servers: readonly Address[];
  /** The database's name. */
  readonly database: string;
  /** The user to log in as. */
  readonly user: string | undefined;
  /** That user's password. */
  readonly password: Secret | undefined;
  /** For PostgreSQL: the schema of a table that names none. */
  readonly schema: string | undefined;
  /** For PostgreSQL: the server's settings for the session. */
  readonly options: string | undefined;
  /** Undefined if the URL leaves it to the driver. */
  readonly sslMode: SslMode | undefined;
  /** The paths of PEM files. */
  readonly sslFiles: Readonly<Record<'ca' | 'cert' | 'key', string | undefined>>;
}

const SCHEME = /^(?:jdbc:)?(postgres|postgresql|mysql|mariadb):/i;
const PARTS = /^\/\/(?:([^/?]*)@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/;
const DEFAULT_PORT = { postgres: 5432, mysql: 3306 };

/** What follows a name if a separator is mistyped, and a password may be part of it. */
const NOT_IN_A_NAME = /[:;&=?\p{Cc}]/u;
const ENCODE = 'In a user name or password, write @ : / ? # & % as %40 %3A %2F %3F %23 %26 %25';
const MALFORMED = `is not a URL such as postgres://user:password@host:5432/database or mysql://user:password@host/database. ${ENCODE}`;

/** By the value of any driver's `sslmode`, in lower case. */
const SSL_MODES = new Map<string, SslMode>([
  ...(['disable', 'disabled', 'allow', 'false', '0'] as const).map((word) => [word, 'disable'] as const),
  ...(['prefer', 'preferred'] as const).map((word) => [word, 'prefer'] as const),
  ...(['require', 'required', 'trust', 'no-verify'] as const).map((word) => [word, 'require'] as const),
  ['verify-ca', 'verify-ca'],
  ...(['verify-full', 'verify-identity', 'true', '1'] as const).map((word) => [word, 'verify-full'] as const),
]);

/** The parameters that are read, each with its spellings in lower case and without hyphens. */
const PARAMETERS = {
  user: ['user'],
  password: ['password'],
  socket: ['host', 'socket', 'socketpath'],
  port: ['port'],
  schema: ['schema', 'currentschema'],
  options: ['options'],
  sslMode: ['sslmode', 'ssl'],
  useSsl: ['usessl'],
  likeLibpq: ['uselibpqcompat'],
  ca: ['sslrootcert', 'sslca', 'serversslcert'],
  cert: ['sslcert'],
  key: ['sslkey'],
};

/** The kind of database that a URL's scheme names, however malformed the rest is. */
export function databaseKindOf(text: string): DatabaseKind | undefined {
  const scheme = SCHEME.exec(text)?.[1];
  return scheme === undefined ? undefined : /^p/i.test(scheme) ? 'postgres' : 'mysql';
}

/** A percent sign that begins no escape stands for itself. */
const decode = (text: string): string =>
  text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());

function splitAt(separator: string, text: string): [string, string] {
  const [first = '', ...rest] = text.split(separator);
  return [decode(first), decode(rest.join(separator))];
}

function serverAt(text: string, port: number): Address | undefined {
  const server = parseAddress(/:\d+$/.test(text) ? text : `${text}:${port}`);
  return server && /^[\w.:-]+$/.test(server.host) ? server : undefined;
}

/**
 * Reads the URLs that the drivers of Node and Java take. For any other it gives a complaint, which completes the
 * sentence "The URL ..." and quotes none of it. It refuses whatever might put part of a password into another field.
 */
export function parseDatabaseUrl(text: string): DatabaseUrl | string {
  const kind = databaseKindOf(text);
  if (!kind)
    return 'names neither PostgreSQL nor MySQL or MariaDB. Begin it with postgres://, mysql:// or their jdbc: forms';
  const parts = PARTS.exec(text.replace(SCHEME, ''));
  if (!parts) return MALFORMED;
  const [, login = '', hosts = '', path = '', query = ''] = parts;

  const given = new Map<string, string>();
  for (const [name, value] of query.split('&').map((pair) => splitAt('=', pair)))
    if (name + value !== '') given.set(name.toLowerCase().replaceAll('-', ''), value);
  const parameter = (name: keyof typeof PARAMETERS): string | undefined =>
    PARAMETERS[name].map((spelling) => given.get(spelling)).find(Boolean);
  const ignored = [...given].filter(([name]) => !Object.values(PARAMETERS).flat().includes(name));
  // An @ anywhere else may be the true end of a password.
  const afterLogin = hosts + path + query.replace(/(^|&)(user|password)=[^&]*/gi, '');
  if (/[@#]/.test(afterLogin)) return MALFORMED;
  // To ignore it could send in the clear what was meant to be protected.
  if (ignored.some(([name, value]) => /ssl|tls|cert/.test(name) && value !== 'false'))
    return 'has a TLS parameter that is not supported. Use sslmode, sslrootcert, sslcert and sslkey';

  const [loginUser, loginPassword] = splitAt(':', login);
  const [user, password] = [loginUser || parameter('user'), loginPassword || parameter('password')];
  const socket =
    parameter('socket') ?? (/^%2f[^:]*(:\d+)?$/i.test(hosts) ? splitAt(':', hosts)[0] : undefined);
  const [database, schema] = [decode(path), parameter('schema')];
  if ([user, database, schema, socket?.replaceAll(':', '')].some((name) => NOT_IN_A_NAME.test(name ?? '')))
    return MALFORMED;
  if (database === '') return 'names no database. End it with /database';

  const port = Number(parameter('port') ?? (socket && /(?<=:)\d+$/.exec(hosts)?.[0]) ?? DEFAULT_PORT[kind]);
  const servers = socket?.startsWith('/')
    ? [{ host: socket, port }]
    : (socket ?? hosts).split(',').map((host) => serverAt(host, port));
  if (!servers.every((server) => server !== undefined) || !Number.isInteger(port)) return MALFORMED;

  const sslFiles = { ca: parameter('ca'), cert: parameter('cert'), key: parameter('key') };
  if (Object.values(sslFiles).some((file) => /[;=?]/.test(file ?? ''))) return MALFORMED;
  // Unlike ssl=true, MySQL's useSSL=true asks for no check of the certificate.
  const word = (parameter('sslMode') ?? parameter('useSsl')?.replace(/true/i, 'require'))
    ?.toLowerCase()
    .replace('_', '-');
  const asked = word === undefined ? undefined : SSL_MODES.get(word);
  if (word !== undefined && !asked)
    return 'has an unknown TLS mode. Set sslmode to disable, prefer, require, verify-ca or verify-full';
  // Java's drivers try TLS unasked, so a file that was written for them may rely on that.
  const usual = Object.values(sslFiles).some(Boolean) ? 'verify-full' : /^jdbc:/i.test(text) && 'prefer';
  // pg checks the certificate for `require`. The same URL must not give the password away more easily here.
  const isForPg = /^postgres/i.test(text) && parameter('likeLibpq') !== 'true';
  const required = isForPg && word === 'require' ? 'verify-full' : sslFiles.ca ? 'verify-ca' : 'require';
  const sslMode = asked === 'require' ? required : (asked ?? (usual || undefined));

  return {
    kind,
    servers,
    database,
    user,
    password: password === undefined ? undefined : new Secret(password),
    schema: kind === 'postgres' ? schema?.split(',')[0] : undefined,
    options: parameter('options'),
    sslMode,
    sslFiles: { ...sslFiles, ca: sslFiles.ca === 'system' ? undefined : sslFiles.ca },
  };
}

/** The URL as a message shows it, with neither its password nor its parameters. */
export function describeDatabase({ kind, user, password, servers, database }: DatabaseUrl): string {
  const login = user === undefined ? '' : `${user}${password ? `:${HIDDEN}` : ''}@`;
  return `${kind}://${login}${servers.map(formatAddress).join()}/${database}`;
}
