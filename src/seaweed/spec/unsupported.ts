import { spec } from './schema.js';
import { sizeProblemIn } from './size.js';

// These read the unparsed spec, so that they also see fields that a newer CRD of the SeaweedFS operator allows.

type Fields = Readonly<Record<string, unknown>>;

const NOT_IMPLEMENTED = ['backup'];
/** The SeaweedFS operator never reads the first three, and weed has no flag for the last. */
export const WITHOUT_EFFECT = ['statefulSetUpdateStrategy', 'pvReclaimPolicy', 'claims', 'pulseSeconds'];
const COMPONENTS = ['master', 'volume', 'filer', 's3', 'admin', 'worker', 'sftp'];

const fieldsOf = (value: unknown): Fields => (typeof value === 'object' && value !== null ? (value as Fields) : {});
export const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));

function setAmong(names: readonly string[], path: string, raw: unknown): string[] {
  return names.filter((name) => isSet(fieldsOf(raw)[name])).map((name) => `${path}.${name}`);
}

/** The fields of `raw`, at any depth, that the schema left out of `read`. */
export function unknownIn(path: string, raw: unknown, read: unknown): string[] {
  return Object.entries(fieldsOf(raw)).flatMap(([name, value]) => {
    const field = Array.isArray(raw) ? `${path}[${name}]` : `${path}.${name}`;
    if (Object.hasOwn(fieldsOf(read), name)) return unknownIn(field, value, fieldsOf(read)[name]);
    return isSet(value) ? field : [];
  });
}

/** The unknown fields of `tls` and `securityConfig`. They may limit rights, so they are never skipped. */
export function unknownSecurityIn(raw: unknown): string[] {
  return (['tls', 'securityConfig'] as const).flatMap((name) => {
    const value = fieldsOf(raw)[name];
    return unknownIn(`spec.${name}`, value, spec.shape[name].safeParse(value).data ?? value);
  });
}

/** The fields that are set and that Troupe does not act on. */
export function unsupportedFieldsIn(raw: unknown): string[] {
  const top = fieldsOf(raw);
  const groups = Object.entries(fieldsOf(top.volumeTopology));
  return [
    ...setAmong([...NOT_IMPLEMENTED, ...WITHOUT_EFFECT], 'spec', top),
    ...COMPONENTS.flatMap((name) => setAmong(WITHOUT_EFFECT, `spec.${name}`, top[name])),
    ...groups.flatMap(([name, group]) => setAmong(WITHOUT_EFFECT, `spec.volumeTopology.${name}`, group)),
    ...(sizeProblemIn(raw) ? [] : unknownIn('spec', raw, spec.safeParse(raw).data ?? raw)),
  ];
}
