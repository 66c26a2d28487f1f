import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { isLoopback } from '../resources/hosts.js';
import { InvalidField } from '../resources/selectors.js';
import { decodeText } from '../resources/text.js';
import { TUNNEL_AGENT } from '../resources/marks.js';
import { messageOf } from '../system/errors.js';

/** Not `troupe-system`: deleting the manifest would take the member's inventory with it. */
export const AGENT_NAMESPACE = TUNNEL_AGENT;

/** Where kubectl or a tunnel agent reaches Troupe's `--listen` port. */
export interface ServerAddress {
  readonly server: URL;
  /** In PEM. Nothing means that the system's authorities apply. */
  readonly certificateAuthority?: string | undefined;
}

/** Whether a tunnel agent can be sure who answers there: by a certificate, or because nothing leaves its machine. */
export function isVerifiable({ protocol, hostname }: URL): boolean {
  return protocol === 'https:' || isLoopback(hostname);
}

/** The certificates in a PEM file, and nothing else of it: such a file often holds a private key too. */
function certificatesIn(pem: string, field: string): X509Certificate[] {
  const blocks = pem.match(/(?<=-----BEGIN CERTIFICATE-----)[^-]+(?=-----END CERTIFICATE-----)/g);
  if (!blocks) throw new InvalidField(field, 'it holds no PEM certificate');
  return blocks.map((block, i) => {
    try {
      // Read this way, it may have been indented or wrapped anew.
      return new X509Certificate(Buffer.from(block, 'base64'));
    } catch {
      throw new InvalidField(field, `its certificate number ${i + 1} is damaged`);
    }
  });
}

export function textOfFile(file: string, field: string): string {
  try {
    return decodeText(readFileSync(file));
  } catch (error) {
    throw new InvalidField(field, messageOf(error));
  }
}

export const authorityInFile = (file: string, field: string): string =>
  certificatesIn(textOfFile(file, field), field).join('');

/** The authority as Kubernetes objects hold one: PEM, in base64. */
export function authorityDataOf({ certificateAuthority }: ServerAddress): string | undefined {
  if (certificateAuthority === undefined) return undefined;
  return Buffer.from(certificatesIn(certificateAuthority, 'the certificate authority').join('')).toString('base64');
}

/** The files of `--public-ca` and `--tls-cert`. They are read each time, since they are replaced in place. */
export interface CertificateFiles {
  readonly publicCa?: string | undefined;
  readonly tlsCert?: string | undefined;
}

/** The root of our own chain, if it has one and is what a client at that address would be shown. */
export function ownRootFor({ hostname }: URL, chain: string): string | undefined {
  const certificates = certificatesIn(chain, '--tls-cert');
  const [leaf, root] = [certificates[0], certificates.at(-1)];
  const host = hostname.replace(/^\[|\]$/g, '');
  const isOurs = isIP(host) ? leaf?.checkIP(host) : leaf?.checkHost(host);
  return isOurs && root?.verify(root.publicKey) ? root.toString() : undefined;
}

/** What a generated kubeconfig or manifest says of Troupe's address. */
export function frontAddressAt(base: string, { publicCa, tlsCert }: CertificateFiles): ServerAddress {
  const server = new URL(base);
  if (publicCa) return { server, certificateAuthority: authorityInFile(publicCa, '--public-ca') };
  return { server, certificateAuthority: tlsCert && ownRootFor(server, authorityInFile(tlsCert, '--tls-cert')) };
}
