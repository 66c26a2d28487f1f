import { z } from 'zod';
import { between, flag, text } from '../spec/fields.js';

// What a Seaweed can ask for, and what its pods are given on the way there.

/** On a Seaweed: each new value starts one rotation. */
export const ROTATE_CERTIFICATES = 'troupe.dev/rotate-certificates';
export const ROTATE_KEYS = 'troupe.dev/rotate-jwt-keys';
/** On a Seaweed: `true` restarts the pods at each step of a CA's rotation, instead of waiting for them to reload. */
export const ROTATE_WITH_RESTARTS = 'troupe.dev/rotate-with-restarts';

/** The flags of `jwtSigning`, in the order of the SeaweedFS operator's pod annotation. */
export const SECTIONS = ['volumeWrite', 'volumeRead', 'filerWrite', 'filerRead'] as const;
export type Section = (typeof SECTIONS)[number];
export type BySection<T> = { readonly [section in Section]?: T | undefined };

/** The component that checks each key. Every other component only signs with it. */
export const VERIFIERS = { volumeWrite: 'volume', volumeRead: 'volume', filerWrite: 'filer', filerRead: 'filer' };

const eachSection = <T>(value: T): Record<Section, T> => ({
  volumeWrite: value,
  volumeRead: value,
  filerWrite: value,
  filerRead: value,
});

const issuerRef = z.object({
  name: z.string().refine((name) => /^[a-z0-9][-.a-z0-9]{0,252}$/.test(name), 'must be the name of an issuer'),
  kind: text,
  group: text,
});
export type IssuerRef = z.infer<typeof issuerRef>;

export const tls = z.object({ enabled: flag, issuerRef: issuerRef.optional() });

const expiresAfterSeconds = z.object(eachSection(between(0).optional())).optional();
const jwtSigning = z.object({ ...eachSection(flag), expiresAfterSeconds });
export const securityConfig = z.object({ jwtSigning: jwtSigning.optional() });

export interface SecuritySettings {
  readonly hasTls: boolean;
  /** The lifetime of tokens in seconds, for each section that is on. 0 stands for weed's default. */
  readonly lifetimes: BySection<number>;
}

/** What pods are given now. It reaches the spec's settings in steps, and holds no key. */
export interface AppliedSecurity extends SecuritySettings {
  /** The sections that their verifiers do not get, while the signers' keys change. */
  readonly unchecked: readonly Section[];
  /** Counters in the pod templates. A new `epoch` restarts all pods at once, and the others restart them in order. */
  readonly revisions: { readonly epoch: number; readonly certificates: number; readonly keys: number };
}

export const sectionsIn = (values: BySection<unknown>): Section[] =>
  SECTIONS.filter((section) => values[section] !== undefined);

export const bySection = <T>(valueOf: (section: Section) => T | undefined): BySection<T> =>
  Object.fromEntries(
    SECTIONS.map((section) => [section, valueOf(section)]).filter(([, value]) => value !== undefined),
  ) as BySection<T>;

export const isSecured = ({ hasTls, lifetimes }: SecuritySettings): boolean =>
  hasTls || sectionsIn(lifetimes).length > 0;

export function settingsOf(spec: {
  readonly tls?: z.infer<typeof tls> | undefined;
  readonly securityConfig?: z.infer<typeof securityConfig> | undefined;
}): SecuritySettings {
  const signing = spec.securityConfig?.jwtSigning;
  return {
    hasTls: spec.tls?.enabled ?? false,
    lifetimes: bySection((section) => (signing?.[section] ? (signing.expiresAfterSeconds?.[section] ?? 0) : undefined)),
  };
}

/** What a Seaweed gets that has had these settings from its start. */
export const initially = (settings: SecuritySettings): AppliedSecurity => ({
  ...settings,
  unchecked: [],
  revisions: { epoch: 0, certificates: 0, keys: 0 },
});

/** What one component gets: a verifier lacks the sections that it is not to check. */
export function viewOf(applied: AppliedSecurity, component: string): SecuritySettings & { isOwnFile: boolean } {
  const withheld = applied.unchecked.filter((section) => VERIFIERS[section] === component);
  const lifetimes = bySection((section) => (withheld.includes(section) ? undefined : applied.lifetimes[section]));
  return { hasTls: applied.hasTls, lifetimes, isOwnFile: withheld.length > 0 };
}
