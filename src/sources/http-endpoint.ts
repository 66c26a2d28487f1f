import { RenderError } from '../domain/manifest.js';
import { hasCode, type KubeApi } from '../kube/api.js';
import { bytesIn, type Secret } from '../resources/core.js';
import { keyOf, type Ref } from '../resources/meta.js';
import { decodeText } from '../resources/text.js';
import { messageOf } from '../system/errors.js';
import { usableSecret } from './usable-secret.js';

/** A server that a Secret names, by the keys `address`, `token` and `ca.crt`. The URL and the token are credentials. */
export interface HttpEndpoint {
  readonly url: URL;
  readonly token: string | undefined;
  readonly ca: string | undefined;
  /** Changes with the Secret. */
  readonly version: string;
}

/** Its message quotes nothing of the Secret's content. */
export class UnusableSecret extends Error {}

function textIn(secret: Secret, key: string): string | undefined {
  if (secret.data?.[key] === undefined) return undefined;
  const what = `the key ${key} of the Secret ${keyOf(secret.metadata)}`;
  let text: string;
  try {
    // What was put there with `echo` ends in a line break.
    text = decodeText(bytesIn(secret, key)).trim();
  } catch {
    throw new UnusableSecret(`${what} is not text`);
  }
  if (text) return text;
  throw new UnusableSecret(`${what} is empty`);
}

/** Rejects with `UnusableSecret`, unless the fault is the hub's. */
export async function readHttpEndpoint(api: KubeApi, ref: Ref): Promise<HttpEndpoint> {
  const secret = await usableSecret(api, ref).catch((error: unknown) => {
    throw error instanceof RenderError || hasCode(error, 400, 403) ? new UnusableSecret(messageOf(error)) : error;
  });
  const address = textIn(secret, 'address');
  if (address === undefined) throw new UnusableSecret(`the Secret ${keyOf(ref)} needs the key address`);
  // The parser would drop a line break, and so join two addresses into one.
  const url = /^https?:\/\/\S+$/i.test(address) ? URL.parse(address) : null;
  if (!url) throw new UnusableSecret(`the key address of the Secret ${keyOf(ref)} is not one http or https URL`);
  const { uid, resourceVersion } = secret.metadata;
  return { url, token: textIn(secret, 'token'), ca: textIn(secret, 'ca.crt'), version: `${uid} ${resourceVersion}` };
}
