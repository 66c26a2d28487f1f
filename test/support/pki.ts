import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';

export const ECDSA = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
export const RSA = {
  name: 'RSASSA-PKCS1-v1_5',
  modulusLength: 2048,
  publicExponent: new Uint8Array([1, 0, 1]),
  hash: 'SHA-256',
};

const newKeys = (algorithm) => webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);

/** The two files of a TLS Secret that holds a new certificate authority. */
export async function newAuthority({ algorithm = ECDSA, keyFormat = 'pkcs8', days = 30 } = {}) {
  const keys = await newKeys(algorithm);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=Test authority',
    keys,
    signingAlgorithm: algorithm,
    notBefore: new Date(Date.now() - 10 * 86_400_000),
    notAfter: new Date(Date.now() + days * 86_400_000),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return {
    'tls.crt': certificate.toString('pem'),
    'tls.key': KeyObject.from(keys.privateKey).export({ type: keyFormat, format: 'pem' }),
  };
}

/** The `request` field of a CertificateSigningRequest. */
export async function signingRequest({ user, groups = [], dnsNames = [] }) {
  const names = dnsNames.map((value) => ({ type: 'dns', value }));
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: new x509.Name([...groups.map((group) => ({ O: [{ utf8String: group }] })), { CN: [{ utf8String: user }] }]),
    keys: await newKeys(ECDSA),
    signingAlgorithm: ECDSA,
    extensions: names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [],
  });
  return Buffer.from(request.toString('pem')).toString('base64');
}
