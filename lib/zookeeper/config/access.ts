import { anyOf, quote } from '../../config/model/wording.js';
import type { Entries } from './entries.js';
import type { Entry } from './entry.js';
import { readSaslUsers } from './sasl-users.js';
import type { Settings } from './settings.js';

const SCHEMES = ['sasl', 'digest', 'x509', 'ip'];
const STOCK_PROVIDER = /^org\.apache\.zookeeper\.server\.auth\.(SASL|Digest|IP|X509)AuthenticationProvider$/;

type Access = Pick<
  Settings,
  | 'skipAcl'
  | 'superDigest'
  | 'saslSuperUsers'
  | 'x509SuperUser'
  | 'saslUsers'
  | 'allowSaslFailedClients'
  | 'requiredSchemes'
>;

/** Who may connect, and who passes every ACL. */
export function readAccess(entries: Entries, secure: Settings['secure']): Access {
  checkProviders(entries);
  const saslUsers = readSaslUsers(entries);
  const { schemes: requiredSchemes = [], entry: demand } = readRequirement(entries) ?? {};
  const obstacles = requiredSchemes.map((scheme) => {
    if (scheme === 'sasl' && !saslUsers) return 'Name a jaas.conf with a Server section';
    if (scheme === 'x509' && (!secure || secure.tls.clientAuth === 'none')) {
      return 'Set secureClientPort, with ssl.clientAuth=need';
    }
    return undefined;
  });
  if (demand && !obstacles.includes(undefined)) {
    throw demand.error(
      `demands ${anyOf(requiredSchemes)}, which no client could give. ${obstacles.join('. ')}.`,
    );
  }

  const allowFailed = entries.get('allowSaslFailedClients')?.boolean() ?? false;
  return {
    skipAcl: readSkipAcl(entries),
    superDigest: readSuperDigest(entries),
    saslSuperUsers: entries.matching(/^superUser(\.|$)/).flatMap((entry) => entry.text() || []),
    x509SuperUser: entries.filled('X509AuthenticationProvider.superUser')?.text(),
    saslUsers,
    allowSaslFailedClients: allowFailed && !requiredSchemes.includes('sasl'),
    requiredSchemes,
  };
}

function checkProviders(entries: Entries): void {
  const custom = entries.matching(/^authProvider(\.|$)/).find((entry) => !STOCK_PROVIDER.test(entry.text()));
  if (!custom) return;
  throw custom.error(
    `names ${quote(custom.text())}, and Java classes cannot be loaded. ` +
      `Remove it, and use the schemes that are built in: ${SCHEMES.join(', ')}.`,
  );
}

/** Three settings can each demand one of some schemes. A client must satisfy all that are set. */
function readRequirement(entries: Entries): { schemes: string[]; entry: Entry } | undefined {
  const demands: { schemes: string[]; entry: Entry }[] = [];
  const sasl = entries.get('sessionRequireClientSASLAuth');
  if (sasl?.boolean()) demands.push({ schemes: ['sasl'], entry: sasl });

  const scheme = entries.filled('requireClientAuthScheme');
  if (scheme) {
    demands.push({ schemes: schemesIn(scheme), entry: scheme });
    entries.note(scheme, 'is enforced here, though Apache ZooKeeper ignores it.');
  }

  const enforced = entries.filled('enforce.auth.schemes');
  if (entries.get('enforce.auth.enabled')?.boolean()) {
    if (!enforced) throw entries.missing('enforce.auth.schemes', 'enforce.auth.enabled needs it: sasl, say.');
    demands.push({ schemes: schemesIn(enforced), entry: enforced });
  } else if (enforced) entries.note(enforced, 'has no effect without enforce.auth.enabled=true.');

  const [first, ...rest] = demands;
  if (!first) return undefined;
  const schemes = first.schemes.filter((each) => rest.every((demand) => demand.schemes.includes(each)));
  if (schemes.length > 0) return { schemes, entry: first.entry };
  const others = rest.map(({ entry }) => entry.key).join(' and ');
  throw first.entry.error(`has no scheme in common with ${others}. Keep one of them.`);
}

function schemesIn(entry: Entry): string[] {
  const schemes = entry.list().map((scheme) => scheme.toLowerCase());
  if (schemes.length > 0 && schemes.every((scheme) => SCHEMES.includes(scheme))) return schemes;
  throw entry.error(`is ${quote(entry.text())}. List some of ${SCHEMES.join(', ')}.`);
}

function readSkipAcl(entries: Entries): boolean {
  const entry = entries.filled('skipACL');
  if (!entry || /^(no|false)$/i.test(entry.text())) return false;
  // A line that did nothing under ZooKeeper must not open the whole tree here.
  if (entry.text() !== 'yes' || entries.isInertInZooKeeper(entry)) {
    throw entry.error(
      'is written in a way that leaves ACLs on in Apache ZooKeeper. ' +
        'Remove it to keep them, or write exactly skipACL=yes in zoo.cfg to turn them off.',
    );
  }
  entries.note(entry, 'turns ACLs off: every client may read and change every node.');
  return true;
}

function readSuperDigest(entries: Entries): string | undefined {
  const entry = entries.filled('DigestAuthenticationProvider.superDigest');
  if (!entry || /^[^:]+:[A-Za-z\d+/]{27}=$/.test(entry.text())) return entry?.text();
  throw entry.error(
    'is not USER:HASH. Make the hash with: printf %s USER:PASSWORD | openssl sha1 -binary | openssl base64',
  );
}
