import { X509Certificate } from 'node:crypto';
import type { TlsOptions } from '../core/env.js';

/* A peer that refuses our certificate just hangs up. So we find out for ourselves what it must have objected to. */

export const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;
const PURPOSES = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' } as const;

/** Node also takes PEM in a buffer, and so users pass one. */
export const certificatesIn = (pem: string | Buffer = ''): X509Certificate[] =>
  (pem.toString().match(PEM_CERTIFICATE) ?? []).map((block) => new X509Certificate(block));

const oneLine = (name = ''): string => `"${name.replaceAll('\n', ', ')}"`;
const iso = (time: string | number): string => new Date(time).toISOString();

function whyOutOfDate({ validFrom, validTo }: X509Certificate, now: number): string | undefined {
  if (now > Date.parse(validTo)) return `expired at ${iso(validTo)}. Renew it`;
  if (now < Date.parse(validFrom)) return `is not valid until ${iso(validFrom)}. Wait until then`;
  return undefined;
}

/** The certificate and its issuers, as far as they are known. Of an authority's certificates, one that is valid counts. */
function chainOf(leaf: X509Certificate, known: readonly X509Certificate[], now: number): X509Certificate[] {
  const chain = [leaf];
  for (const last of chain) {
    if (last.subject === last.issuer && last.verify(last.publicKey)) break;
    const issuers = known.filter(
      (one) => !chain.includes(one) && last.checkIssued(one) && last.verify(one.publicKey),
    );
    const issuer = issuers.find((one) => !whyOutOfDate(one, now)) ?? issuers[0];
    if (issuer) chain.push(issuer);
  }
  return chain;
}

export interface CertificateUse {
  /** Begins the text, as in "This member's own certificate". */
  readonly subject: string;
  readonly purposes: readonly (keyof typeof PURPOSES)[];
  /** What the user calls `ca`, if the other end is expected to trust the same authorities. */
  readonly authorities?: string;
}

/** Why others will refuse our own certificate at this time of day, in whole sentences. Undefined if nothing is wrong. */
export function whyCertificateIsBad(
  { cert, ca }: Pick<TlsOptions, 'cert' | 'ca'>,
  now: number,
  { subject, purposes, authorities }: CertificateUse,
): string | undefined {
  const [leaf, ...intermediates] = certificatesIn(cert);
  if (!leaf) return undefined;
  const trusted = certificatesIn(authorities && ca);
  const chain = chainOf(leaf, [...trusted, ...intermediates], now);
  for (const one of chain) {
    const why = whyOutOfDate(one, now);
    const whose =
      one === leaf ? subject : `${subject} is signed by the authority ${oneLine(one.subject)}, which`;
    if (why) return `${whose} ${why}, or correct this machine's clock if that is wrong.`;
  }
  const top = chain.at(-1) as X509Certificate;
  const isAnchored = top.subject === top.issuer && trusted.some(({ raw }) => raw.equals(top.raw));
  if (authorities && !isAnchored)
    return `${subject} is not signed by an authority in ${authorities}: its chain ends at ${oneLine(top.issuer)}. Add that authority's certificate to ${authorities} everywhere, or issue a new certificate.`;
  // Despite its name this is the extended key usage, and a certificate without any serves every purpose.
  const allowed = leaf.keyUsage as readonly string[] | undefined;
  const lacking = purposes.find((purpose) => allowed && !allowed.includes(PURPOSES[purpose]));
  return (
    lacking &&
    `${subject} is not valid for ${lacking} use. Issue one whose extendedKeyUsage has ${purposes.map((one) => `${one}Auth`).join(' and ')}.`
  );
}
