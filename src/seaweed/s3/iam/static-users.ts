import { z } from 'zod';
import { readStored } from '../../../index.js';
import { Secrets } from '../../kinds.js';
import { flag, text } from '../../spec/fields.js';
import type { Pass } from '../contract.js';
import type { StaticUsers } from './plan/planning.js';

// This reads the unchecked spec, because the gateways of a Seaweed that has become invalid keep running.
const configSecret = z.object({ name: text, key: text }).optional();
const gatewaySettings = z.object({
  s3: z.object({ configSecret, iam: flag }).optional(),
  filer: z.object({ s3: z.object({ enabled: flag, configSecret }).optional(), iam: flag }).optional(),
});

export interface GatewaySettings {
  readonly configSecret?: z.infer<typeof configSecret>;
  readonly iam?: boolean | undefined;
}

/** Of the gateway of its own, and of the one inside the filers. */
export function gatewaySettingsOf({ seaweed }: Pass): GatewaySettings[] {
  const { s3, filer } = gatewaySettings.safeParse(seaweed.spec).data ?? {};
  const embedded = filer?.s3 && filer.s3.enabled !== false ? { ...filer.s3, iam: filer.iam } : undefined;
  return [s3, embedded].filter((each) => each !== undefined);
}

const identitiesFile = z.object({
  identities: z
    .array(z.object({ name: text, credentials: z.array(z.object({ accessKey: text, access_key: text })).nullish() }))
    .nullish(),
  policies: z.array(z.object({ name: text })).nullish(),
});
type IdentitiesFile = z.infer<typeof identitiesFile>;

/** A file that is missing or invalid has no users, and no gateway starts with it. */
export async function readStaticUsers(pass: Pass, shownByFiler: readonly string[]): Promise<StaticUsers> {
  const files: IdentitiesFile[] = [];
  for (const { configSecret: { name, key = '' } = {} } of gatewaySettingsOf(pass)) {
    const secret = name ? await pass.api.get(Secrets, { namespace: pass.seaweed.metadata.namespace, name }) : undefined;
    const json = Buffer.from(secret?.data?.[key] ?? '', 'base64')
      .toString()
      .trim();
    files.push(readStored(identitiesFile, json) ?? {});
  }
  const users = files.flatMap(({ identities }) => identities ?? []);
  const keys = users.flatMap(({ credentials }) => credentials ?? []);
  return {
    names: new Set([...shownByFiler, ...users.flatMap(({ name }) => name ?? [])]),
    accessKeys: new Set(keys.flatMap((key) => key.accessKey ?? key.access_key ?? [])),
    policies: new Set(files.flatMap(({ policies }) => policies ?? []).flatMap(({ name }) => name ?? [])),
  };
}
