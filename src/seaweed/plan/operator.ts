import { keyOf, type Verdict } from '../../index.js';
import type { Lease, Live, Seaweed } from '../kinds.js';

// Troupe stands down while the SeaweedFS operator runs, or each would keep reverting the other's pod templates.

/** The SeaweedFS operator's leader Lease, which is in whichever namespace it runs in. */
export const OPERATOR_LEASE = '674006ec.seaweedfs.com';
export const MANAGED = 'Managed';
const OPERATOR_IMAGE = /(^|\/)seaweedfs-operator([:@]|$)/;
/** controller-runtime's default, which the operator does not change. */
const DEFAULT_LEASE_SECONDS = 15;

export function isHeld({ spec }: Lease, now: number): boolean {
  const { holderIdentity, renewTime, leaseDurationSeconds = DEFAULT_LEASE_SECONDS } = spec ?? {};
  return Boolean(holderIdentity) && Date.parse(renewTime ?? '') + leaseDurationSeconds * 1000 > now;
}

/** This also finds an operator that runs without leader election, or is between two leaders. */
export function runsOperator({ spec, status }: Live): boolean {
  const hasPods = (spec?.replicas ?? 1) + (status?.replicas ?? 0) > 0;
  return hasPods && (spec?.template?.spec.containers ?? []).some(({ image = '' }) => OPERATOR_IMAGE.test(image));
}

/** The evidence that the operator is running, if there is any. `deployments` are the keys of its Deployments. */
export function operatorIn(leases: readonly Lease[], deployments: readonly string[], now: number): string | undefined {
  const [deployment] = deployments.toSorted();
  if (deployment) return `the Deployment ${deployment} runs it`;
  const lease = leases.find((each) => isHeld(each, now));
  return lease && `it holds the Lease ${keyOf(lease.metadata)}`;
}

/** A separate condition, because the operator owns `Ready` while it runs. */
export function unmanagedCondition(evidence: string): Verdict {
  const message = `The SeaweedFS operator is running on this cluster (${evidence}), so Troupe leaves this Seaweed alone. It takes over when that operator is stopped`;
  return { type: MANAGED, status: 'False', reason: 'OperatorRunning', message };
}

export const wasLeftToOperator = ({ status }: Seaweed): boolean =>
  status?.conditions?.some(({ type }) => type === MANAGED) ?? false;
