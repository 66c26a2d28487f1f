import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { ECDSA } from './pki.js';

async function issue(subject, extension, issuer) {
  const keys = await webcrypto.subtle.generateKey(ECDSA, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer?.subject ?? subject,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: ECDSA,
    notBefore: new Date(Date.now() - 86_400_000),
    extensions: [extension],
  });
  return { subject, keys, pem: `${certificate.toString('pem')}\n` };
}

/** A root, two intermediates below it, and a server certificate from the first. `serving` is what a server needs. */
export async function certificateChain(...names) {
  const authority = new x509.BasicConstraintsExtension(true, undefined, true);
  const hosts = [{ type: 'ip', value: '127.0.0.1' }, ...names.map((value) => ({ type: 'dns', value }))];
  const root = await issue('CN=root', authority);
  const [intermediate, sibling] = [await issue('CN=first', authority, root), await issue('CN=second', authority, root)];
  const leaf = await issue('CN=server', new x509.SubjectAlternativeNameExtension(hosts), intermediate);
  const key = KeyObject.from(leaf.keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const pems = { root: root.pem, intermediate: intermediate.pem, sibling: sibling.pem, leaf: leaf.pem };
  return { ...pems, serving: { key, cert: leaf.pem + intermediate.pem + root.pem } };
}
