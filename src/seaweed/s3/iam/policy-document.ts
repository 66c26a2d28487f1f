import { z } from 'zod';
import { examples, isSame, readStored } from '../../../index.js';

// weed stores a policy without checking it, and has two engines that evaluate it: one with `iam` on, and one with it
// off. Both skip what they do not know, and in 4.18 one invalid policy keeps a gateway from loading any other change.
// So Troupe accepts only what both engines apply.

const VERSION = '2012-10-17';
const ARN_PREFIX = 'arn:aws:s3:::';
const MAX_BYTES = 64 * 1024;

const OPERATORS = ['StringEquals', 'StringNotEquals', 'StringLike', 'StringNotLike', 'IpAddress', 'NotIpAddress'];
const CONDITION_KEYS = ['aws:SourceIp', 'aws:username', 'aws:userid', 'aws:PrincipalArn', 's3:prefix'];
/** In S3, `s3:PutObject` covers these. weed 4.18 neither allows nor denies them unless they are named. */
const MULTIPART = ['s3:CreateMultipartUpload', 's3:UploadPart', 's3:CompleteMultipartUpload'];

function listOf(pattern: RegExp, expected: string): z.ZodType<string[]> {
  const error = 'must be text or a list of texts';
  const item = z.string({ error }).regex(pattern, `must be ${expected}`);
  const items = z.array(item, { error: ({ input }) => (input === undefined ? 'is required' : error) });
  return z.preprocess((value) => (typeof value === 'string' ? [value] : value), items.min(1, 'must not be empty'));
}

function only<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape).join(', ');
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `weed would skip ${examples(issue.keys)}. It applies only ${known}`
        : 'must be a JSON object',
  });
}

const anyOf = <T extends z.ZodType>(
  keys: readonly string[],
  value: T,
): z.ZodType<Record<string, z.infer<T> | undefined>> =>
  only(Object.fromEntries(keys.map((key) => [key, value.optional()])));

const statement = only({
  Sid: z.string({ error: 'must be text' }).optional(),
  Effect: z.enum(['Allow', 'Deny'], { error: 'must be Allow or Deny' }),
  Principal: z.literal('*', { error: 'must be "*" or absent, because a binding names the users' }).optional(),
  Action: listOf(/^(\*|[a-z0-9]+:[\w*?]+)$/, 'an action such as s3:GetObject'),
  Resource: listOf(/^(\*$|arn:)/, `"*" or an ARN such as ${ARN_PREFIX}BUCKET/*`),
  Condition: anyOf(OPERATORS, anyOf(CONDITION_KEYS, listOf(/^/, 'text'))).optional(),
});
type Statement = z.infer<typeof statement>;

const document = only({
  Version: z.literal(VERSION, { error: `must be "${VERSION}"` }).optional(),
  Id: z.string({ error: 'must be text' }).optional(),
  Statement: z.preprocess(
    (value) => (Array.isArray(value) || value === undefined ? value : [value]),
    z.array(statement, { error: 'is required' }).min(1, 'must not be empty'),
  ),
});

export type PolicyText = { readonly content: string } | { readonly problem: string };

const withMultipart = (actions: readonly string[]): string[] => [
  ...new Set([...actions, ...(actions.some((action) => /^s3:Put(Object\*?|\*)$/i.test(action)) ? MULTIPART : [])]),
];

/** As weed writes it, so that it compares equal to what is read back: a list of one text is that text. */
export function contentOf(statements: readonly Statement[]): string {
  const Statement = statements.map(({ Sid, Effect, Action, Resource, Condition }) => ({
    Sid: Sid || undefined,
    Effect,
    Action: withMultipart(Action),
    Resource,
    Condition,
  }));
  return JSON.stringify({ Version: VERSION, Statement }, (_, value: unknown) =>
    Array.isArray(value) && value.length === 1 && typeof value[0] === 'string' ? value[0] : value,
  );
}

export function isSamePolicy(a: string, b: string): boolean {
  return isSame(JSON.parse(a), JSON.parse(b));
}

const stored = z.looseObject({
  Statement: z.preprocess((value) => [value].flat(), z.array(z.looseObject({ Effect: z.string() }))),
});

/** A stored document without what it allows, or nothing if it denies nothing. */
export function denialsIn(content: string | undefined): string | undefined {
  const policy = readStored(stored, content);
  const Statement = policy?.Statement.filter(({ Effect }) => Effect === 'Deny');
  return Statement?.length ? JSON.stringify({ ...policy, Statement }) : undefined;
}

export const arnOf = (resource: string): string => (/^(\*$|arn:)/.test(resource) ? resource : ARN_PREFIX + resource);

const fieldCount = (json: string): number =>
  (json.match(/"(?:[^"\\]|\\.)*"\s*:?/g) ?? []).filter((token) => token.endsWith(':')).length;

function checked(field: string, value: unknown): PolicyText {
  const { data, error } = document.safeParse(value);
  if (data) return { content: contentOf(data.Statement) };
  const problems = error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`.replace(/^: /, ''));
  return { problem: `${field}: ${problems.slice(0, 5).join('; ')}` };
}

function fromDocument(json: string): PolicyText {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    return { problem: `spec.policyDocument: is not valid JSON: ${(error as Error).message}` };
  }
  const text = checked('spec.policyDocument', value);
  if ('problem' in text || fieldCount(json) === fieldCount(JSON.stringify(value))) return text;
  return { problem: 'spec.policyDocument: has the same field twice in one object, and only the last would count' };
}

interface PolicySpec {
  readonly statements?:
    { sid?: string | undefined; effect: string; actions: string[]; resources: string[] }[] | undefined;
  readonly policyDocument?: string | undefined;
}

/** The document to store for an S3Policy. */
export function policyTextOf({ statements = [], policyDocument = '' }: PolicySpec): PolicyText {
  // This also drops a byte order mark.
  const json = policyDocument.trim();
  if (statements.length > 0 === (json !== '')) {
    return { problem: 'spec: must have exactly one of statements and policyDocument' };
  }
  if (Buffer.byteLength(json || JSON.stringify(statements)) > MAX_BYTES) {
    return { problem: `spec.${json ? 'policyDocument' : 'statements'}: must be at most ${MAX_BYTES / 1024} KiB` };
  }
  if (json) return fromDocument(json);
  const Statement = statements.map(({ sid, effect, actions, resources }) => ({
    Sid: sid,
    Effect: effect,
    Action: actions.map((action) => (action === '*' ? 's3:*' : action)),
    Resource: resources.map(arnOf),
  }));
  return checked('spec.statements', { Statement });
}
