import { z } from 'zod';
import { ignoring, type Scope } from '../../kube/api.js';
import type { KindName } from '../../resources/kind.js';
import { groupPath, versionsPath } from './paths.js';
import type { Requester } from './requester.js';

/** Kubernetes serves v2 from 1.30, and v2beta1 from 1.27. An older server answers with the last, a plain list. */
const ACCEPT = [
  ...['v2', 'v2beta1'].map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`),
  'application/json',
].join(',');

const resource = z.object({
  resource: z.string(),
  /** A resource that has only subresources has no kind. */
  responseKind: z.object({ kind: z.string() }).nullish(),
  scope: z.string(),
  verbs: z.array(z.string()).nullish(),
});
const version = z.object({
  version: z.string(),
  freshness: z.string().optional(),
  resources: z.array(resource).nullish(),
});
const group = z.object({ metadata: z.object({ name: z.string().default('') }), versions: z.array(version).nullish() });
const groupList = z.object({ items: z.array(group).nullable() });
const aggregated = z.looseObject({ kind: z.literal('APIGroupDiscoveryList') });
const resourceList = z.object({
  resources: z
    .array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean(), verbs: resource.shape.verbs }))
    .nullable(),
});
const versionList = z.object({ versions: z.array(z.object({ version: z.string() })).nullable() });

export type ApiName = Pick<KindName, 'group' | 'version'>;

export interface Resource {
  readonly kind: KindName;
  readonly verbs: readonly string[];
}

export interface GroupVersion extends ApiName {
  /** Unknown while the server behind an aggregated API does not answer. */
  readonly resources: readonly Resource[] | undefined;
}

function groupVersionsIn(reply: unknown): GroupVersion[] {
  if (!z.validate(aggregated, reply)) {
    throw new Error('the server has no aggregated discovery, which takes Kubernetes 1.27 or later');
  }
  return (groupList.parse(reply).items ?? []).flatMap(({ metadata: { name: group }, versions }) =>
    (versions ?? []).map(({ version, freshness, resources }) => {
      const served = (resources ?? []).flatMap(({ resource: plural, responseKind, scope, verbs }) =>
        responseKind?.kind
          ? {
              kind: { group, version, kind: responseKind.kind, plural, namespaced: scope === 'Namespaced' },
              verbs: verbs ?? [],
            }
          : [],
      );
      return { group, version, resources: freshness === 'Stale' ? undefined : served };
    }),
  );
}

/** Everything that the server serves, in two requests. A group's versions come in order of preference. */
export async function discoverGroups(requester: Requester, scope: Scope): Promise<GroupVersion[]> {
  const replies = ['/api', '/apis'].map((path) => requester.json({ method: 'GET', path, accept: ACCEPT }, scope));
  return (await Promise.all(replies)).flatMap(groupVersionsIn);
}

/** What one API version serves. Its reply is a small part of the aggregated one, which matters in a large fleet. */
export async function discoverResources(requester: Requester, scope: Scope, api: ApiName): Promise<Resource[]> {
  const { group, version } = api;
  const reply = await requester.json({ method: 'GET', path: groupPath(api) }, scope).catch(ignoring(404));
  return (reply === undefined ? [] : (resourceList.parse(reply).resources ?? []))
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced, verbs }) => ({
      kind: { group, version, kind, namespaced, plural: name },
      verbs: verbs ?? [],
    }));
}

/** The versions of one group, in order of preference. */
export async function discoverVersions(requester: Requester, scope: Scope, group: string): Promise<string[]> {
  if (!group) return ['v1'];
  const reply = await requester.json({ method: 'GET', path: versionsPath(group) }, scope).catch(ignoring(404));
  return reply === undefined ? [] : (versionList.parse(reply).versions ?? []).map(({ version }) => version);
}
