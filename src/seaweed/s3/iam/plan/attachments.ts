import { examples } from '../../../../index.js';
import type { AttachmentRecord } from '../inventory.js';
import { ACCESS_POLICY_PREFIX, userNameProblem } from '../names.js';
import { denialsIn } from '../policy-document.js';
import {
  actionFor,
  awaitsGrant,
  byOwner,
  type IamObjects,
  isLive,
  type Live,
  ownerOf,
  pending,
  type Planning,
  type Problem,
} from './planning.js';
import type { PolicyClaims } from './policies.js';
import type { UserClaims } from './users.js';

type Binding = IamObjects['bindings'][number];

interface AllClaims {
  readonly users: UserClaims;
  readonly policies: PolicyClaims;
}

const refusalOf = (
  { users, policies }: AllClaims,
  binding: Binding,
  { user, policy }: AttachmentRecord,
): Problem | undefined =>
  policies.refusal('S3PolicyBinding', binding, policy) ?? users.refusal('S3PolicyBinding', binding, user);

const isAlike = (a: AttachmentRecord, b: AttachmentRecord): boolean =>
  a.owner === b.owner && a.user === b.user && a.policy === b.policy;

/** Takes over what the status says is attached. */
function inherit(planning: Planning, claims: AllClaims, binding: Binding): void {
  const owner = ownerOf(binding);
  const { policyName, attachedSubjects = [] } = binding.object.status ?? {};
  const policy = policyName ?? ('spec' in binding ? binding.spec?.policyRef.name : undefined);
  if (policy === undefined || (binding.is === 'denied' && !planning.hasProvenStatus(binding))) return;
  if (planning.before.attachments.some((record) => record.owner === owner)) return;
  for (const user of attachedSubjects) {
    const record = { ...planning.ownership(binding), user, policy };
    if (!planning.users.get(user)?.policyNames.includes(policy)) continue;
    if (!refusalOf(claims, binding, record)) planning.before.attachments.push(record);
    else if (planning.hasProvenStatus(binding)) planning.before.attachments.push({ ...record, inherited: true });
  }
}

function withdraw(planning: Planning): void {
  const owners = byOwner(planning.observed.objects.bindings);
  const decided = planning.before.attachments.map((record) => {
    const owner = owners.get(record.owner);
    // A lost grant must not lift a restriction.
    const restricts = awaitsGrant(owner) && denialsIn(planning.policies.get(record.policy)) !== undefined;
    return {
      record,
      owner,
      action: restricts ? 'keep' : actionFor(record, owner),
      pair: `${record.user} ${record.policy}`,
    };
  });
  const staying = new Set(decided.filter(({ action }) => action !== 'withdraw').map(({ pair }) => pair));
  for (const { record, owner, action, pair } of decided) {
    if (action === 'keep' && planning.users.get(record.user)?.policyNames.includes(record.policy)) {
      planning.after.attachments.push(record);
    }
    if (staying.has(pair)) continue;
    planning.change(record.user, owner, ({ policyNames }) => ({
      policyNames: policyNames.filter((name) => name !== record.policy),
    }));
  }
}

function attach(planning: Planning, claims: AllClaims, binding: Live<Binding>): void {
  const { spec, object } = binding;
  const policy = claims.policies.resolve(binding, spec.policyRef.name, object.status?.policyName);
  if (policy === undefined || policy.startsWith(ACCESS_POLICY_PREFIX) || !planning.policies.has(policy)) {
    const problem = pending('PolicyMissing', `The policy ${policy ?? spec.policyRef.name} does not exist yet`);
    planning.settle(binding, { ...problem, status: { attachedSubjects: undefined } });
    return;
  }
  const inherited = planning.before.attachments.filter((record) => record.inherited);
  const [attached, missing, problems] = [new Set<string>(), [] as string[], [] as Problem[]];
  for (const subject of spec.subjects) {
    const user = claims.users.resolve(binding, subject.name) ?? '';
    const wanted = { ...planning.ownership(binding), user, policy };
    const isInherited = inherited.some((record) => isAlike(record, wanted));
    const exists = planning.users.has(user) && !userNameProblem(user);
    const problem =
      planning.staticProblem(user) ?? (exists && !isInherited ? refusalOf(claims, binding, wanted) : undefined);
    if (problem) problems.push(problem);
    else if (!exists) missing.push(user || subject.name);
    else {
      planning.change(user, binding, ({ policyNames }) => ({ policyNames: [...new Set([...policyNames, policy])] }));
      planning.after.attachments.push({ ...wanted, ...(isInherited && { inherited: true }) });
      attached.add(user);
    }
  }
  if (missing.length > 0) {
    problems.push(pending('SubjectMissing', `These identities do not exist yet: ${examples(missing)}`));
  }
  planning.outcomeOf(binding).policies.add(policy);
  const status = { ...(attached.size > 0 && { policyName: policy }), attachedSubjects: [...attached].sort() };
  planning.settle(binding, { ...(problems[0] ?? { is: 'done' }), status });
}

export function planAttachments(planning: Planning, claims: AllClaims): void {
  const { bindings } = planning.observed.objects;
  for (const binding of bindings) inherit(planning, claims, binding);
  withdraw(planning);
  for (const binding of bindings.filter(isLive)) attach(planning, claims, binding);
}
