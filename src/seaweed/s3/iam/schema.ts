import { z } from 'zod';
import type { Ref, Stored } from '../../../index.js';
import { flag, oneOf, text, textWhere } from '../../spec/fields.js';
import { reclaimPolicy, s3Kind, seaweedReference } from '../schema.js';
import { policyNameProblem, userNameProblem } from './names.js';
import { policyTextOf } from './policy-document.js';

const MAX_SUBJECTS = 1000;

const common = { seaweedRef: seaweedReference, reclaimPolicy: reclaimPolicy.optional() };
const rules = { referenceField: 'seaweedRef', defaultReclaimPolicy: 'Delete' } as const;

const name = z.string().refine((value) => value !== '' && value.length <= 256, 'must have 1 to 256 characters');
const line = textWhere((value) => /^\P{Cc}{1,256}$/u.test(value), 'one line of at most 256 characters');

/** What is in the filer is pinned to the first value, so the API server refuses another. */
const immutable = (message: string): Record<string, unknown> => ({
  'x-kubernetes-validations': [{ rule: 'self == oldSelf', message }],
});

/** The name of an S3Identity's user, or of an S3Policy's policy. */
export function iamNameOf(spec: { readonly name?: string | undefined }, { metadata }: Stored): string {
  return spec.name || metadata.name;
}

const checkingName =
  (problemIn: (name: string) => string | undefined) =>
  (spec: { readonly name?: string | undefined }, object: Stored): string[] => {
    const problem = problemIn(iamNameOf(spec, object));
    if (!problem) return [];
    return [spec.name ? `spec.name: ${problem}` : `metadata.name: is used unless spec.name is set, and so ${problem}`];
  };

const identity = z.object({
  ...common,
  name: z.string().meta(immutable('a user cannot be renamed')).optional(),
  disabled: flag,
  account: z.object({ displayName: line, email: line }).optional(),
});
export type IdentitySpec = z.infer<typeof identity>;

export const S3Identities = s3Kind({
  ...rules,
  kind: 'S3Identity',
  plural: 's3identities',
  shortNames: ['s3id'],
  description: "A user of a SeaweedFS cluster's S3 service.",
  spec: identity,
  problemsIn: checkingName(userNameProblem),
  status: { identityName: text },
  columns: [
    { name: 'User', type: 'string', jsonPath: '.status.identityName' },
    { name: 'Disabled', type: 'boolean', jsonPath: '.spec.disabled' },
  ],
});

const secretField = textWhere(
  (value) => /^[\w.-]{1,253}$/.test(value),
  'letters, digits, dots, hyphens and underscores',
);
const objectName = textWhere((value) => /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(value), 'a Kubernetes name');

const credentials = z.object({
  ...common,
  identityRef: z.object({ name }).meta(immutable('a key cannot move to another identity')),
  secretRef: z
    .object({ name: objectName, namespace: objectName, accessKeyField: secretField, secretKeyField: secretField })
    .optional(),
});
export type CredentialsSpec = z.infer<typeof credentials>;

export interface SecretFields {
  readonly accessKey: string;
  readonly secretKey: string;
}

export function secretFieldsOf({ secretRef }: CredentialsSpec): SecretFields {
  return { accessKey: secretRef?.accessKeyField || 'accessKey', secretKey: secretRef?.secretKeyField || 'secretKey' };
}

export function secretOf({ secretRef }: CredentialsSpec, { metadata }: Stored): Ref {
  return { namespace: secretRef?.namespace || metadata.namespace, name: secretRef?.name || metadata.name };
}

export const S3Credentials = s3Kind({
  ...rules,
  kind: 'S3Credentials',
  plural: 's3credentials',
  shortNames: ['s3cred'],
  description: 'An access key of an S3 user, kept in a Secret.',
  spec: credentials,
  secretOf,
  problemsIn(spec) {
    const { accessKey, secretKey } = secretFieldsOf(spec);
    return accessKey === secretKey ? ['spec.secretRef.secretKeyField: must differ from accessKeyField'] : [];
  },
  // Only the SeaweedFS operator writes `accessKey`. Troupe reads it to learn which key that operator registered.
  status: { identityName: text, secretName: text, accessKey: text },
  columns: [
    { name: 'Identity', type: 'string', jsonPath: '.spec.identityRef.name' },
    { name: 'Secret', type: 'string', jsonPath: '.status.secretName' },
  ],
});

const statement = z.object({
  sid: text,
  effect: z.string().refine((value) => ['Allow', 'Deny'].includes(value), 'must be Allow or Deny'),
  actions: z.array(name).refine((actions) => actions.length > 0, 'must not be empty'),
  resources: z.array(z.string()).refine((all) => all.length > 0 && !all.includes(''), 'must not be empty'),
});

const policy = z.object({
  ...common,
  name: z.string().meta(immutable('a policy cannot be renamed')).optional(),
  statements: z.array(statement).optional(),
  policyDocument: text,
});

export const S3Policies = s3Kind({
  ...rules,
  kind: 'S3Policy',
  plural: 's3policies',
  shortNames: ['s3pol'],
  description: 'Statements that allow or deny S3 requests. An S3PolicyBinding attaches them to users.',
  spec: policy,
  problemsIn: checkingName(policyNameProblem),
  failureOf(spec) {
    const document = policyTextOf(spec);
    return 'problem' in document ? { reason: 'InvalidPolicy', message: document.problem } : undefined;
  },
  status: { policyName: text },
  columns: [{ name: 'Policy', type: 'string', jsonPath: '.status.policyName' }],
});

const binding = z.object({
  ...common,
  policyRef: z.object({ name }).meta(immutable('a binding cannot move to another policy')),
  subjects: z
    .array(z.object({ kind: oneOf('S3Identity'), name }))
    .refine(({ length }) => length > 0 && length <= MAX_SUBJECTS, `must have 1 to ${MAX_SUBJECTS} subjects`),
});
export type BindingSpec = z.infer<typeof binding>;

export const S3PolicyBindings = s3Kind({
  ...rules,
  kind: 'S3PolicyBinding',
  plural: 's3policybindings',
  shortNames: ['s3pb'],
  description: 'Attaches an S3 policy to users.',
  spec: binding,
  status: { policyName: text, attachedSubjects: z.array(z.string()).optional() },
  columns: [{ name: 'Policy', type: 'string', jsonPath: '.spec.policyRef.name' }],
});
