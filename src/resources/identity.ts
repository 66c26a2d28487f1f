import { z } from 'zod';
import type { KubeApi } from './api.js';
import { flag, list, text } from './fields.js';
import type { KindName } from './kind.js';
import type { Ref } from './meta.js';

/** Someone as an API server knows them. */
export interface Identity {
  readonly user: string;
  readonly uid?: string | undefined;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** Whom a request impersonates. The server gives a ServiceAccount its groups, so that takes no right to groups. */
export type Subject = Identity | { readonly serviceAccount: Ref };

/** Something that RBAC can allow. */
export interface Access {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string | undefined;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

function review(group: string, kind: string): KindName {
  return { group: `${group}.k8s.io`, version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced: false };
}

const userInfo = z
  .object({
    username: z.string().min(1),
    uid: text,
    groups: list(z.string()),
    extra: z.record(z.string(), z.array(z.string())).optional(),
  })
  .transform(({ username, uid, groups = [], extra = {} }): Identity => ({ user: username, uid, groups, extra }));
const tokenVerdict = z.object({ status: z.object({ authenticated: flag, user: z.unknown().optional() }) });
const accessVerdict = z.object({ status: z.object({ allowed: z.boolean() }) });
const selfVerdict = z.object({ status: z.object({ userInfo }) });

/** Whose token this is, if the server accepts it. */
export async function reviewToken(api: KubeApi, token: string): Promise<Identity | undefined> {
  const { status } = tokenVerdict.parse(await api.review(review('authentication', 'TokenReview'), { token }));
  return status.authenticated ? userInfo.parse(status.user) : undefined;
}

export async function reviewAccess(api: KubeApi, who: Identity, access: Access): Promise<boolean> {
  const spec = { user: who.user, uid: who.uid, groups: who.groups, extra: who.extra, resourceAttributes: access };
  return accessVerdict.parse(await api.review(review('authorization', 'SubjectAccessReview'), spec)).status.allowed;
}

export async function reviewOwnAccess(api: KubeApi, access: Access): Promise<boolean> {
  const answer = await api.review(review('authorization', 'SelfSubjectAccessReview'), { resourceAttributes: access });
  return accessVerdict.parse(answer).status.allowed;
}

/** Whom the server takes this client for. It needs Kubernetes 1.28. */
export async function whoAmI(api: KubeApi): Promise<Identity> {
  return selfVerdict.parse(await api.review(review('authentication', 'SelfSubjectReview'))).status.userInfo;
}

export const userOf = ({ namespace = '', name }: Ref): string => `system:serviceaccount:${namespace}:${name}`;

export function serviceAccountOf(user: string): Ref | undefined {
  const [, namespace, name] = /^system:serviceaccount:([a-z0-9-]+):([a-z0-9][a-z0-9.-]*)$/.exec(user) ?? [];
  return name === undefined ? undefined : { namespace, name };
}

export function accessTo(kind: KindName, verb: string, { namespace, name }: Partial<Ref> = {}): Access {
  return { verb, group: kind.group, resource: kind.plural, namespace, name };
}

/** A header loses the spaces around its value, which would make one name into another. */
function headerValue(name: string): string {
  if (name === '' || /^ | $|\p{Cc}/u.test(name)) throw new Error(`${JSON.stringify(name)} cannot be impersonated`);
  return Buffer.from(name).toString('latin1');
}

/** The server lower-cases a header's name before it decodes it. */
function headerName(key: string): string {
  return encodeURIComponent(key).replace(/%..|[A-Z()]/g, (found) =>
    found.length > 1 ? found.toLowerCase() : `%${found.charCodeAt(0).toString(16)}`,
  );
}

export function impersonationOf(subject: Subject): Record<string, string | string[]> {
  if ('serviceAccount' in subject) return { 'impersonate-user': headerValue(userOf(subject.serviceAccount)) };
  const { user, uid, groups, extra } = subject;
  const extras = Object.entries(extra).filter(([, values]) => values.length > 0);
  return {
    'impersonate-user': headerValue(user),
    ...(uid && { 'impersonate-uid': headerValue(uid) }),
    // With no group at all, the server would add those of a ServiceAccount.
    'impersonate-group': (groups.length > 0 ? groups : ['system:authenticated']).map(headerValue),
    ...Object.fromEntries(
      extras.map(([key, values]) => [
        `impersonate-extra-${headerName(key)}`,
        values.map((value) => value && headerValue(value)),
      ]),
    ),
  };
}
