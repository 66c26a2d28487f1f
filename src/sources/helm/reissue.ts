import {
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  type KeyObject,
  randomBytes,
  webcrypto,
  X509Certificate,
} from 'node:crypto';
import { promisify } from 'node:util';
import { CLOCK_SKEW_MS, loadX509, signingAlgorithmOf } from '../../system/x509.js';
import { type Block, blocksIn, CERTIFICATE, pemOf } from './pem.js';

// Issues a certificate again for the key that it has. That key may also encrypt data, so it is never replaced.

const MOST_KEYS = 200;

export function parsedCertificate({ label, body }: Block): X509Certificate | undefined {
  try {
    return label === CERTIFICATE ? new X509Certificate(Buffer.from(body, 'base64')) : undefined;
  } catch {
    return undefined;
  }
}

export const blockOf = ({ raw }: X509Certificate): Block => ({ label: CERTIFICATE, body: raw.toString('base64') });

/** The private keys anywhere in a value that can sign. */
export function signingKeysIn(value: unknown): KeyObject[] {
  const pems = blocksIn(value).flatMap((block) => (block.label.endsWith('PRIVATE KEY') ? pemOf(block) : []));
  return [...new Set(pems)].slice(0, MOST_KEYS).flatMap((pem) => {
    try {
      const key = createPrivateKey(pem);
      return algorithmOf(key) ? key : [];
    } catch {
      return [];
    }
  });
}

const algorithmOf = (key: KeyObject): { readonly name: string } | undefined =>
  key.asymmetricKeyType === 'ed25519' ? { name: 'Ed25519' } : signingAlgorithmOf(key);

export const hasSigned = (key: KeyObject, certificate: X509Certificate): boolean =>
  certificate.verify(key.type === 'private' ? createPublicKey(key) : key);

/** Of the kind that Helm generates. */
export const newAuthorityKey = async (): Promise<KeyObject> =>
  (await promisify(generateKeyPair)('rsa', { modulusLength: 2048 })).privateKey;

/** Whether two certificates say that different keys have signed them. */
export async function haveOtherIssuers(...certificates: readonly X509Certificate[]): Promise<boolean> {
  const x509 = await loadX509();
  const idOf = (each: X509Certificate): string | undefined =>
    new x509.X509Certificate(each.toString()).getExtension(x509.AuthorityKeyIdentifierExtension)?.keyId;
  return new Set(certificates.map(idOf)).size > 1;
}

export interface Reissue {
  readonly certificate: X509Certificate;
  /** Has the subject and the alternative names. */
  readonly named: X509Certificate;
  /** Its CA, if that is known. */
  readonly issuer: X509Certificate | undefined;
  readonly lifetimeMs: number;
  readonly signer: KeyObject;
}

/** A self-signed certificate gets the signer's key, which is a new one only if a CA's own was never stored. */
export async function reissue({ certificate, named, issuer, lifetimeMs, signer }: Reissue): Promise<X509Certificate> {
  const x509 = await loadX509();
  const [old, names] = [new x509.X509Certificate(certificate.toString()), new x509.X509Certificate(named.toString())];
  const signerKey = new x509.PublicKey(createPublicKey(signer).export({ type: 'spki', format: 'pem' }).toString());
  const [isSelfSigned, isSameSigner] = [hasSigned(certificate.publicKey, certificate), hasSigned(signer, certificate)];
  const isName = (extension: object): boolean => extension instanceof x509.SubjectAlternativeNameExtension;
  const extensions = await Promise.all(
    [...old.extensions.filter((each) => !isName(each)), ...names.extensions.filter(isName)].map(async (extension) => {
      if (isSameSigner) return extension;
      if (extension instanceof x509.AuthorityKeyIdentifierExtension) {
        return x509.AuthorityKeyIdentifierExtension.create(signerKey);
      }
      const isOwnId = isSelfSigned && extension instanceof x509.SubjectKeyIdentifierExtension;
      return isOwnId ? x509.SubjectKeyIdentifierExtension.create(signerKey) : extension;
    }),
  );
  const issuerName = issuer ? new x509.X509Certificate(issuer.toString()).subjectName : old.issuerName;
  const signingAlgorithm = algorithmOf(signer) ?? { name: '' };
  const pkcs8 = signer.export({ type: 'pkcs8', format: 'der' });
  const issued = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString('hex')}`,
    issuer: isSelfSigned ? names.subjectName : issuerName,
    subject: names.subjectName,
    notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
    notAfter: new Date(Date.now() + lifetimeMs),
    publicKey: isSelfSigned ? signerKey : old.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, signingAlgorithm, false, ['sign']),
    signingAlgorithm,
    extensions,
  });
  return new X509Certificate(Buffer.from(issued.rawData));
}
