import { z } from 'zod';
import type { Labels } from '../labels.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { CONFIG_FILE, CONFIG_MOUNT, configFileOf, secretNameOf, TLS_MOUNT } from './layout.js';
import {
  type AppliedSecurity,
  initially,
  isSecured,
  type Section,
  SECTIONS,
  sectionsIn,
  settingsOf,
  viewOf,
} from './settings.js';

// What security adds to a pod, and how to read it back from a live pod or template.

/** The SeaweedFS operator's annotation, which lists the sections that a pod has. */
const JWT_SIGNING = 'seaweed.seaweedfs.com/jwt-signing';
/** The counters that restart a pod. They say nothing about any key. */
const REVISION = 'troupe.dev/security';

interface SecretMount {
  readonly name: string;
  readonly mountPath: string;
  readonly readOnly: boolean;
  readonly source: { readonly secret: { readonly secretName: string; readonly items?: readonly object[] } };
}

export interface PodSecurity {
  /** Never optional: a weed that finds no security.toml runs in plain text. */
  readonly mounts: readonly SecretMount[];
  readonly annotations: Labels;
  /** They go before weed's subcommand. */
  readonly flags: readonly string[];
  /** Set where the usual path could need a token, as a filer's `/` does in some versions of weed. */
  readonly probePath?: string | undefined;
}

function revisionOf({ revisions, unchecked }: AppliedSecurity, component: string, isOwnFile: boolean): string {
  // A volume server signs nothing, so it need not restart for keys that it does not get.
  const keys = isOwnFile && component === 'volume' ? 0 : revisions.keys;
  return [
    revisions.epoch,
    revisions.certificates,
    keys,
    ...(isOwnFile ? [`unchecked=${unchecked.join(',')}`] : []),
  ].join('.');
}

/** Without a component, it is what a client such as `weed shell` gets. */
export function podSecurityOf(seaweed: ValidSeaweed, component = 'client'): PodSecurity {
  const applied = seaweed.security ?? initially(settingsOf(seaweed.spec));
  const view = viewOf(applied, component);
  if (!isSecured(view)) return { mounts: [], annotations: {}, flags: [] };
  const { hasTls, lifetimes, isOwnFile } = view;
  const items = isOwnFile && { items: [{ key: configFileOf(component), path: CONFIG_FILE }] };
  const sections = sectionsIn(lifetimes).map((each) => (lifetimes[each] ? `${each}=${lifetimes[each]}` : each));
  const revision = revisionOf(applied, component, isOwnFile);
  return {
    mounts: [
      { ...CONFIG_MOUNT, source: { secret: { secretName: secretNameOf(seaweed.name, 'config'), ...items } } },
      ...(hasTls ? [{ ...TLS_MOUNT, source: { secret: { secretName: secretNameOf(seaweed.name, 'server') } } }] : []),
    ],
    annotations: { [JWT_SIGNING]: sections.join(',') || 'none', ...(revision !== '0.0.0' && { [REVISION]: revision }) },
    flags: [`-config_dir=${CONFIG_MOUNT.mountPath}`],
    probePath: component === 'filer' && lifetimes.filerRead !== undefined ? '/healthz' : undefined,
  };
}

/** The security that a pod, or a pod template, was given. */
export interface Stamp {
  readonly hasConfig: boolean;
  readonly hasTls: boolean;
  /** Unset for a plain pod, and for one from an old version of the SeaweedFS operator. */
  readonly sections: readonly Section[] | undefined;
  readonly revision: string;
}

const text = z.string().optional();
const volume = z.object({
  name: z.string(),
  secret: z.object({ secretName: text }).optional(),
  configMap: z.object({}).optional(),
  projected: z
    .object({ sources: z.array(z.object({ secret: z.object({ name: text }).optional() })).nullish() })
    .optional(),
});
const podSchema = z.object({
  metadata: z.object({ annotations: z.record(z.string(), z.string()).optional() }).optional(),
  spec: z.object({ volumes: z.array(volume).optional() }),
});

export function mountsSecret(podOrTemplate: unknown, name: string): boolean {
  const volumes = podSchema.safeParse(podOrTemplate).data?.spec.volumes ?? [];
  return volumes.some(
    ({ secret, projected }) =>
      secret?.secretName === name || projected?.sources?.some((each) => each.secret?.name === name),
  );
}

export function stampOn(podOrTemplate: unknown): Stamp {
  const { metadata, spec } = podSchema.safeParse(podOrTemplate).data ?? {};
  const listed = metadata?.annotations?.[JWT_SIGNING];
  const has = ({ name }: { name: string }): boolean =>
    spec?.volumes?.some((each) => each.name === name && (each.secret ?? each.configMap)) ?? false;
  return {
    hasConfig: has(CONFIG_MOUNT),
    hasTls: has(TLS_MOUNT),
    sections: listed === undefined ? undefined : SECTIONS.filter((section) => listed.includes(section)),
    revision: metadata?.annotations?.[REVISION] ?? '0.0.0',
  };
}

export function stampOf(seaweed: ValidSeaweed, component: string): Stamp {
  const { annotations, mounts } = podSecurityOf(seaweed, component);
  return stampOn({
    metadata: { annotations },
    spec: { volumes: mounts.map(({ name, source }) => ({ name, ...source })) },
  });
}

export function revisionsIn({ revision }: Stamp): AppliedSecurity['revisions'] {
  const [epoch = 0, certificates = 0, keys = 0] = revision.split('.').map((part) => Number.parseInt(part, 10) || 0);
  return { epoch, certificates, keys };
}

export const isSameSecurity = (a: Stamp, b: Stamp): boolean =>
  a.hasConfig === b.hasConfig && a.hasTls === b.hasTls && a.revision === b.revision;

/** Plain and TLS peers cannot talk, and neither can those of two epochs, whose CAs or keys have nothing in common. */
export function canTalk(a: Stamp, b: Stamp): boolean {
  return a.hasTls === b.hasTls && (!a.hasConfig || !b.hasConfig || revisionsIn(a).epoch === revisionsIn(b).epoch);
}
