import { createHash } from 'node:crypto';
import { Permission } from '../../../lib/zookeeper/protocol/codes.js';

export const SUPER = 'super:root';
export const CREDENTIALS = ['alice:secret', 'bob:pass:word', 'alice:wrong', 'nopassword'];

export const digestOf = (credential) =>
  `${credential.split(':')[0]}:${createHash('sha1').update(credential).digest('base64')}`;

const LOOPBACK_RANGES = ['127.0.0.1', '127.0.0.0/8', '127.0.0.3/30', '9.9.9.9/0'];

const ids = (scheme, ...names) => names.map((id) => ({ scheme, id }));

export const VALID_IDS = [
  ...ids('world', 'anyone', 'anyone', 'anyone'),
  ...ids('auth', '', 'ignored'),
  ...ids('digest', ...CREDENTIALS.map(digestOf), 'carol:unhashed'),
  ...ids('ip', ...LOOPBACK_RANGES, '127.0.0.2', '127.0.0.2/31', '10.0.0.0/8'),
  ...ids('sasl', 'alice'),
  ...ids('x509', 'CN=alice'),
];

export const INVALID_IDS = [
  ...ids('world', 'alice', ''),
  ...ids('digest', 'alice', 'alice:', 'a:b:c', ''),
  ...ids('ip', 'localhost', '127.0.0', '127.0.0.256', '127.0.0.1/33', '127.0.0.1/', '127.0.0.1/-1'),
  ...ids('x509', 'no name'),
  ...ids('super', ''),
  ...ids('unknown', 'alice'),
  ...ids('', ''),
];

/** As a server stores an ACL that the holder of `credentials` sent. */
export const storedAcl = (acl, credentials) =>
  acl.flatMap((entry) =>
    entry.scheme === 'auth'
      ? credentials.map((credential) => ({ ...entry, scheme: 'digest', id: digestOf(credential) }))
      : entry,
  );

export function mayRead(acl, credentials) {
  const admitted = { world: ['anyone'], ip: LOOPBACK_RANGES, digest: credentials.map(digestOf) };
  return (
    credentials.includes(SUPER) ||
    acl.some(({ perms, scheme, id }) => perms & Permission.read && admitted[scheme]?.includes(id))
  );
}
