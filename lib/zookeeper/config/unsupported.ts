import type { Entries } from './entries.js';

interface Refusal {
  readonly names: RegExp;
  /** The value that asks for nothing, if there is one. An empty value never asks for anything. */
  readonly harmless?: RegExp;
  readonly needs: string;
  readonly cure: string;
}

const OFF = /^(false|no)$/i;
const ON = /^true$/i;
const USE_A_SECRET =
  'Remove it, and give all servers the same quorate.secret, which authenticates and encrypts their traffic.';
const MAJORITY = 'Remove it. A quorum is a majority of the participants.';
const DIGEST_USERS = 'Remove it, and use DIGEST-MD5 users in jaas.conf or client certificates.';

/** Running without what these ask for would be less safe than their author believes. */
const REFUSALS: readonly Refusal[] = [
  {
    names: /^(kerberos\.|java\.security\.krb5\.|security\.auth_to_local$|requireKerberosConfig$|kinit$)/,
    harmless: OFF,
    needs: 'Kerberos',
    cure: DIGEST_USERS,
  },
  {
    names: /^quorum\.auth\.(enableSasl|learnerRequireSasl|serverRequireSasl)$/,
    harmless: OFF,
    needs: 'SASL between servers',
    cure: USE_A_SECRET,
  },
  {
    names: /^(sslQuorum|portUnification)$/,
    harmless: OFF,
    needs: 'TLS between servers',
    cure: USE_A_SECRET,
  },
  {
    names: /^client\.portUnification$/,
    harmless: OFF,
    needs: 'TLS and plain text on one port',
    cure: 'Remove it, and give TLS clients a secureClientPort.',
  },
  { names: /^audit\.enabled?$/, harmless: OFF, needs: 'an audit log', cure: 'Remove it to run without one.' },
  { names: /^enforceQuota$/, harmless: OFF, needs: 'quotas', cure: 'Remove it to run without them.' },
  { names: /^fips-mode$/, harmless: OFF, needs: 'FIPS mode', cure: 'Remove it to run without.' },
  {
    names: /^DigestAuthenticationProvider\.enabled$/,
    harmless: ON,
    needs: 'turning the digest scheme off',
    cure: 'Remove it. To demand another scheme, use enforce.auth.enabled and enforce.auth.schemes.',
  },
  {
    names: /^DigestAuthenticationProvider\.digestAlg$/,
    harmless: /^SHA-?1?$/i,
    needs: 'digest ids other than SHA-1',
    cure: 'Remove it, and make the digest ACLs and superDigest again with SHA-1.',
  },
  {
    names: /^letAnySaslUserDoX$/,
    needs: 'an id for all SASL users',
    cure: 'Remove it, and name each user in ACLs.',
  },
  {
    names: /^ensembleAuthName$/,
    needs: 'the ensemble scheme',
    cure: "Remove it, and the clients' use of it.",
  },
  { names: /^(group|weight)\./, needs: 'hierarchical quorums', cure: MAJORITY },
  { names: /^oraclePath$/, needs: 'a quorum oracle', cure: MAJORITY },
  {
    names: /^multiAddress\.enabled$/,
    harmless: OFF,
    needs: 'several addresses for a server',
    cure: 'Remove it, and keep one address in each server.N line.',
  },
  {
    names: /^java\.security\.(manager|policy|properties)$/,
    needs: "the JVM's security settings",
    cure: 'Remove it, and confine the process with the means of the system.',
  },
];

/** These bear on nothing while there is no secure port. */
const TLS_REFUSALS: readonly Refusal[] = [
  {
    names: /^(ssl\.(crl|ocsp)|com\.sun\.net\.ssl\.checkRevocation|com\.sun\.security\.enableCRLDP)$/,
    harmless: OFF,
    needs: 'revocation checks',
    cure: 'Remove it, and use short-lived certificates.',
  },
  {
    names: /^ssl\.clientHostnameVerification$/,
    harmless: OFF,
    needs: "checking clients' host names",
    cure: 'Remove it, and restrict access with x509 and ip ACLs.',
  },
  {
    names: /^client\.certReload$/,
    harmless: OFF,
    needs: 'reloading certificates',
    cure: 'Remove it, and restart the server when they change.',
  },
  {
    names: /^ssl\.(authProvider|context\.supplier\.class)$/,
    harmless: /^x509$/,
    needs: 'a Java class for TLS',
    cure: 'Remove it, and give PEM files in ssl.keyStore.location and ssl.trustStore.location.',
  },
  {
    names: /^(javax\.net\.ssl|jdk\.tls|jdk\.certpath)\./,
    needs: "the JVM's TLS settings",
    cure: 'Remove it, and use the ssl.* keys.',
  },
];

export function refuseUnsupported(entries: Entries, { tls }: { tls: boolean }): void {
  for (const { names, harmless, needs, cure } of tls ? [...REFUSALS, ...TLS_REFUSALS] : REFUSALS) {
    const asking = entries
      .matching(names)
      .find((entry) => entry.text() !== '' && !harmless?.test(entry.text()));
    if (asking) throw asking.error(`asks for ${needs}, which this server does not support. ${cure}`);
  }
}
