import { isIP } from 'node:net';
import { authorityInFile, certificatesIn, type ServerAddress } from '../../operations/server-address.js';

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
