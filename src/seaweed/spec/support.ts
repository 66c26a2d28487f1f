import type { z } from 'zod';
import { filer, group, master, s3, spec, volume } from './schema.js';

// These read the spec as it was stored, so that they also see what a newer CRD of the SeaweedFS operator lets in.

type Fields = Readonly<Record<string, unknown>>;

const NOT_IMPLEMENTED = ['admin', 'worker', 'sftp', 'backup'];
const WITHOUT_EFFECT = ['statefulSetUpdateStrategy', 'pvReclaimPolicy', 'claims', 'pulseSeconds'];

const fieldsOf = (value: unknown): Fields => (typeof value === 'object' && value !== null ? (value as Fields) : {});
const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

/** The fields that ask for TLS or signed requests. One that Troupe has never heard of counts too. */
export function securityIn(raw: unknown): string[] {
  const { tls, securityConfig } = fieldsOf(raw);
  const { jwtSigning, ...others } = fieldsOf(securityConfig);
  const asked = (prefix: string, fields: Fields): string[] =>
    Object.keys(fields)
      .filter((field) => field !== 'expiresAfterSeconds' && isSet(fields[field]))
      .map((field) => `${prefix}.${field}`);
  return [
    ...asked('spec.tls', { enabled: fieldsOf(tls).enabled }),
    ...asked('spec.securityConfig.jwtSigning', fieldsOf(jwtSigning)),
    ...asked('spec.securityConfig', others),
  ];
}

function ignoredIn(prefix: string, schema: z.ZodObject, raw: unknown): string[] {
  const isIgnored = (field: string): boolean =>
    !Object.hasOwn(schema.shape, field) || NOT_IMPLEMENTED.includes(field) || WITHOUT_EFFECT.includes(field);
  return Object.entries(fieldsOf(raw))
    .filter(([field, value]) => isIgnored(field) && isSet(value))
    .map(([field]) => `${prefix}.${field}`);
}

/** The fields that are set and that Troupe does not act on. */
export function unsupportedIn(raw: unknown): string[] {
  const top = fieldsOf(raw);
  return [
    ...securityIn(raw),
    ...ignoredIn('spec', spec, top),
    ...Object.entries({ master, volume, filer, s3 }).flatMap(([name, schema]) =>
      ignoredIn(`spec.${name}`, schema, top[name]),
    ),
    ...Object.entries(fieldsOf(top.volumeTopology)).flatMap(([name, settings]) =>
      ignoredIn(`spec.volumeTopology.${name}`, group, settings),
    ),
  ];
}
