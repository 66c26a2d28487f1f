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
