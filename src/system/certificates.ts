import {
  createPrivateKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  webcrypto,
  X509Certificate,
} from 'node:crypto';
import { CLOCK_SKEW_MS, loadX509, signingAlgorithmOf } from './x509.js';

/** A certificate and its private key, both as PEM. */
export interface KeyPair {
  readonly certificate: string;
  readonly key: string;
}

export interface CertificateOrder {
  readonly commonName: string;
  readonly lifetimeMs: number;
  /** The CA that signs a certificate for servers and clients. Without one, the result is a self-signed CA. */
  readonly issuer?: KeyPair;
  readonly dnsNames?: readonly string[];
}

async function signerOf(
  key: KeyObject,
): Promise<{ signingKey: webcrypto.CryptoKey; signingAlgorithm: { name: string } }> {
  const signingAlgorithm = signingAlgorithmOf(key);
  if (!signingAlgorithm) throw new Error('a CA needs an RSA key, or an ECDSA key on a NIST curve');
  const pkcs8 = key.export({ type: 'pkcs8', format: 'der' });
  const signingKey = await webcrypto.subtle.importKey('pkcs8', pkcs8, signingAlgorithm, false, ['sign']);
  return { signingKey, signingAlgorithm };
}

/** Makes a P-256 key and a certificate for it, which never outlives its issuer. */
export async function issueCertificate(order: CertificateOrder): Promise<KeyPair> {
  const { commonName, lifetimeMs, issuer, dnsNames = [] } = order;
  const x509 = await loadX509();
  const { KeyUsageFlags: usage, ExtendedKeyUsage: purpose } = x509;
  const keys = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  const publicKey = new x509.PublicKey(keys.publicKey.export({ type: 'spki', format: 'pem' }).toString());
  const subject = new x509.Name([{ CN: [commonName] }]);
  // Node also reads PEM that has comments, CRLF or further certificates.
  const parent = issuer && new x509.X509Certificate(new X509Certificate(issuer.certificate).toString());
  const parentKeyId = parent?.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const names = dnsNames.map((value) => ({ type: 'dns' as const, value }));
  const issued = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString('hex')}`,
    ...{ subject, publicKey, issuer: parent?.subjectName ?? subject },
    notBefore: new Date(Date.now() - CLOCK_SKEW_MS),
    notAfter: new Date(Math.min(Date.now() + lifetimeMs, parent?.notAfter.getTime() ?? Infinity)),
    ...(await signerOf(issuer ? createPrivateKey(issuer.key) : keys.privateKey)),
    extensions: [
      new x509.BasicConstraintsExtension(!parent, undefined, true),
      new x509.KeyUsagesExtension(parent ? usage.digitalSignature : usage.keyCertSign, true),
      // The key IDs tell apart two CAs of one name, as a bundle has during a rotation.
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      ...(parentKeyId ? [new x509.AuthorityKeyIdentifierExtension(parentKeyId)] : []),
      ...(parent ? [new x509.ExtendedKeyUsageExtension([purpose.serverAuth, purpose.clientAuth])] : []),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  const key = keys.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  return { certificate: `${issued.toString('pem')}\n`, key };
}
