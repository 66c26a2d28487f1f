import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { KeyPair } from '../../index.js';

// Reads certificates from Secrets, where anything may have been put.

/** A Secret's data, decoded. */
export type Files = Readonly<Record<string, string | undefined>>;

const BLOCK = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const MAX_CERTIFICATES = 200;
/** As with cert-manager, a certificate is renewed when this much of its lifetime has passed. */
const RENEW_AFTER = 2 / 3;

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function certificatesIn(text = ''): X509Certificate[] {
  const blocks = text.match(BLOCK)?.slice(0, MAX_CERTIFICATES) ?? [];
  return blocks.flatMap((block) => attempt(() => new X509Certificate(block)) ?? []);
}

/** Each certificate of a bundle, in one spelling, so that they can be compared as text. */
export const bundleIn = (text: string | undefined): string[] => certificatesIn(text).map((each) => each.toString());

export interface Identity extends KeyPair {
  readonly parsed: X509Certificate;
  readonly expiresAt: number;
  readonly renewAt: number;
}

/** Returns nothing unless the key is the certificate's, and the certificate has not expired. */
export function identityOf({ certificate, key }: Partial<KeyPair>, now: number): Identity | undefined {
  const [parsed] = certificatesIn(certificate);
  if (!parsed || !certificate || !key || !attempt(() => parsed.checkPrivateKey(createPrivateKey(key)))) {
    return undefined;
  }
  const [from, expiresAt] = [Date.parse(parsed.validFrom), Date.parse(parsed.validTo)];
  const renewAt = from + (expiresAt - from) * RENEW_AFTER;
  return expiresAt > now ? { certificate, key, parsed, expiresAt, renewAt } : undefined;
}

export const identityIn = (files: Files | undefined, now: number): Identity | undefined =>
  identityOf({ certificate: files?.['tls.crt'] ?? '', key: files?.['tls.key'] ?? '' }, now);

/** A CA that Troupe can sign with. */
export function caIn(files: Files | undefined, now: number): Identity | undefined {
  const identity = identityIn(files, now);
  const canSign = identity?.parsed.ca && ['rsa', 'ec'].includes(identity.parsed.publicKey.asymmetricKeyType ?? '');
  return canSign ? identity : undefined;
}

export const pairOf = ({ certificate, key }: KeyPair): KeyPair => ({ certificate, key });

/** Whether a peer that trusts the bundle accepts the certificate, with the intermediates that follow it. */
export function isTrusted({ certificate }: KeyPair, bundle: readonly string[]): boolean {
  const roots = certificatesIn(bundle.join(''));
  return certificatesIn(certificate).some((link) =>
    roots.some((root) => link.raw.equals(root.raw) || (link.checkIssued(root) && link.verify(root.publicKey))),
  );
}

export function hasNames({ parsed }: Identity, dnsNames: readonly string[]): boolean {
  const present = parsed.subjectAltName?.split(', ') ?? [];
  return dnsNames.every((name) => present.includes(`DNS:${name}`));
}
