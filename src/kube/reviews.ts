import { z } from 'zod';
import { flag, list, text } from '../resources/fields.js';
import type { Access, Identity } from '../resources/identity.js';
import type { KindName } from '../resources/kind.js';
import type { KubeApi } from './api.js';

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
const tokenVerdict = z.object({ status: z.object({ authenticated: flag, error: text, user: z.unknown().optional() }) });
const accessVerdict = z.object({ status: z.object({ allowed: z.boolean() }) });
const selfVerdict = z.object({ status: z.object({ userInfo }) });

export type TokenVerdict =
  | { readonly is: 'accepted'; readonly identity: Identity }
  | { readonly is: 'refused'; readonly why: string | undefined };

/** Whose token this is, or why the server does not accept it. */
export async function reviewToken(api: KubeApi, token: string): Promise<TokenVerdict> {
  const { status } = tokenVerdict.parse(await api.review(review('authentication', 'TokenReview'), { token }));
  return status.authenticated
    ? { is: 'accepted', identity: userInfo.parse(status.user) }
    : { is: 'refused', why: status.error };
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
