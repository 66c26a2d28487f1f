import { digestOf } from '../../../../index.js';
import { ACCESS_POLICY_PREFIX } from '../names.js';
import { arnOf, contentOf } from '../policy-document.js';
import { actionsOn, hasPolicies } from './grants.js';
import { byOwner, type Planning } from './planning.js';

const POLICY_ACTIONS = new Map([
  [
    'Read',
    [
      ...['s3:GetObject', 's3:GetObjectVersion', 's3:GetObjectAttributes', 's3:GetObjectTagging'],
      ...['s3:GetObjectRetention', 's3:GetObjectLegalHold', 's3:GetBucketLocation', 's3:GetBucketVersioning'],
      ...['s3:ListMultipartUploadParts', 's3:ListBucketMultipartUploads'],
    ],
  ],
  [
    'Write',
    [
      ...['s3:PutObject', 's3:AbortMultipartUpload', 's3:DeleteObject', 's3:DeleteObjectVersion'],
      ...['s3:PutObjectRetention', 's3:PutObjectLegalHold'],
    ],
  ],
  ['List', ['s3:ListBucket', 's3:ListBucketVersions']],
  ['Tagging', ['s3:*Tagging']],
  ['Admin', ['s3:*']],
]);

/**
 * weed ignores the actions of a user that has a policy, even through a group, so such a user gets each of its grants as a
 * policy too. These are named for their content and never change, so a grant is withdrawn even from a gateway that does
 * not reload policies.
 */
export function planAccessPolicies(planning: Planning): void {
  const { users, policies, after, observed } = planning;
  const isGenerated = (name: string): boolean => name.startsWith(ACCESS_POLICY_PREFIX);
  for (const name of policies.keys()) if (isGenerated(name)) policies.delete(name);
  for (const name of users.keys()) {
    planning.change(name, undefined, ({ policyNames }) => ({
      policyNames: policyNames.filter((each) => !isGenerated(each)),
    }));
  }
  const owners = byOwner(observed.objects.buckets);
  const inGroups = new Set(
    observed.live.groups.flatMap(({ members, policyNames }) => (policyNames.length > 0 ? members : [])),
  );
  for (const { owner, bucket, user: name } of after.grants) {
    const user = users.get(name);
    if (!user || !(hasPolicies(user) || inGroups.has(name))) continue;
    const Action = actionsOn(bucket, user)
      .sort()
      .flatMap((action) => POLICY_ACTIONS.get(action) ?? []);
    if (Action.length === 0) continue;
    const content = contentOf([{ Effect: 'Allow', Action, Resource: [arnOf(bucket), arnOf(`${bucket}/*`)] }]);
    const policy = ACCESS_POLICY_PREFIX + digestOf(content);
    const by = owners.get(owner ?? '');
    policies.set(policy, content);
    planning.change(name, by, ({ policyNames }) => ({ policyNames: [...new Set([...policyNames, policy])] }));
    if (by) planning.outcomeOf(by).policies.add(policy);
  }
}
