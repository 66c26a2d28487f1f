import type { Identity } from '../domain/manifest.js';
import type { KubeApi } from '../kube/api.js';
import { Secrets } from '../resources/core.js';
import { metadataOf } from '../resources/kind.js';
import type { RecordLocation } from '../sources/source.js';

export type RecordSecret = RecordLocation & { readonly ref: Identity };

/** The Secret for a source's record of one install. */
export function recordIn(api: KubeApi, namespace: string, cluster: string, addon: string): RecordSecret {
  return { api, ref: { apiVersion: 'v1', kind: 'Secret', namespace, name: `release.${cluster}.${addon}` } };
}

export async function removeRecord({ api, ref }: RecordLocation): Promise<void> {
  const secret = await api.get(metadataOf(Secrets), ref);
  if (secret) await api.remove(Secrets, secret);
}
