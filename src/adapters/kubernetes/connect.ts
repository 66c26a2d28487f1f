import { createSecureContext } from 'node:tls';
import { type Connect, type Connection, KubeconfigRefused } from '../../resources/api.js';
import { childOf } from '../../system/signals.js';
import { Client } from './client.js';
import { type Allowance, assertHarmless } from './kubeconfig-policy.js';
import { addressOf, parseKubeconfig, type Profile, profileOf } from './kubeconfig.js';
import { DEFAULT_LIMITS, type Limits, Requester } from './requester.js';

export function connectTo(profile: Profile, limits: Partial<Limits> = {}): Connection {
  const requester = new Requester(profile, { ...DEFAULT_LIMITS, ...limits });
  const closing = childOf();
  return {
    server: addressOf(profile.server),
    api: new Client(requester, { signal: closing.signal }),
    close() {
      closing.abort();
      requester.close();
    },
  };
}

/** TLS would report these only at the first request, in words that name no field. */
function assertUsableCertificates({ cluster, user }: Profile): void {
  const decoded = (data: string | null | undefined): string | undefined =>
    data ? Buffer.from(data, 'base64').toString() : undefined;
  if (decoded(cluster['certificate-authority-data'])?.includes('-----BEGIN') === false) {
    throw new KubeconfigRefused(
      'the kubeconfig is invalid: certificate-authority-data is not a PEM certificate in base64',
    );
  }
  const [cert, key] = [decoded(user['client-certificate-data']), decoded(user['client-key-data'])];
  try {
    if (cert ?? key) createSecureContext({ cert, key });
  } catch {
    throw new KubeconfigRefused(
      'the kubeconfig is invalid: client-certificate-data and client-key-data are not a matching PEM pair in base64',
    );
  }
}

/** Connects with kubeconfigs from Secrets, whose authors must get no power over this process. */
export function memberConnector(allowed: readonly Allowance[]): Connect {
  return (bytes) => {
    const config = parseKubeconfig(bytes);
    assertHarmless(config, allowed);
    const profile = profileOf(config);
    assertUsableCertificates(profile);
    return connectTo(profile);
  };
}
