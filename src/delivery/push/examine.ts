import { complaintIn } from '../../domain/health/events.js';
import { CLAIM } from '../../domain/health/health.js';
import { causeOf, type PodCause } from '../../domain/health/pod-cause.js';
import {
  obstacleAmong,
  type OwnedPods,
  podsInTheWay,
  REVISION_HASH,
  STATEFUL_SET,
  worstAmong,
} from '../../domain/health/workload.js';
import type { Kind, KindName } from '../../resources/kind.js';
import { annotationOf, controllerOf, type Ref, type Stored } from '../../resources/meta.js';
import { selectorText } from '../../resources/selectors.js';
import {
  Claims,
  ControllerRevisions,
  type ObjectEvent,
  ObjectEvents,
  type Pod,
  Pods,
  ReplicaSets,
  StorageClasses,
  type Workload,
  workloadSchema,
} from '../../resources/workloads.js';
import type { MemberApi } from '../../sources/source.js';

// Reads what explains an unhealthy object on a member: its pods, their Events, its storage class.

const DEPLOYMENT_REVISION = 'deployment.kubernetes.io/revision';
const SELECTED_NODE = 'volume.kubernetes.io/selected-node';

export interface Finding {
  readonly cause?: PodCause | undefined;
  /** Whether it is as it should be after all. */
  readonly isAtRest?: boolean;
  /** The pods that keep a StatefulSet from being updated. */
  readonly inTheWay?: readonly Pod[];
  readonly podsRead?: number;
}

const isOwnedBy = (object: Stored, owner: Stored): boolean => controllerOf(object)?.uid === owner.metadata.uid;

function eventsAbout(api: MemberApi, { metadata: { namespace, uid } }: Stored): Promise<ObjectEvent[]> {
  return api.list(ObjectEvents, { namespace, fieldSelector: `involvedObject.uid=${uid}` });
}

const blockedBy = (why: string | undefined): Finding => ({ cause: why ? { is: 'blocked', why } : undefined });

/** A selector can match other workloads' pods, so only ownership counts. */
async function podsOf(api: MemberApi, groupKind: string, workload: Workload): Promise<OwnedPods> {
  const query = { namespace: workload.metadata.namespace, labelSelector: selectorText(workload.spec?.selector) };
  const list = <T extends Stored>(kind: Kind<T>): Promise<T[]> => api.list(kind, query);
  const listOwned = async <T extends Stored>(kind: Kind<T>): Promise<T[]> =>
    (await list(kind)).filter((each) => isOwnedBy(each, workload));
  const split = (pods: readonly Pod[], isCurrent: (pod: Pod) => boolean): OwnedPods => ({
    current: pods.filter(isCurrent),
    outdated: pods.filter((pod) => !isCurrent(pod)),
  });
  const hashOf = (object: Stored | undefined): string | undefined => object?.metadata.labels?.[REVISION_HASH];

  switch (groupKind) {
    case 'Deployment.apps': {
      const sets = await listOwned(ReplicaSets);
      const revision = annotationOf(workload, DEPLOYMENT_REVISION);
      const newest = sets.find((set) => annotationOf(set, DEPLOYMENT_REVISION) === revision);
      const pods = sets.length > 0 ? (await list(Pods)).filter((pod) => sets.some((set) => isOwnedBy(pod, set))) : [];
      return split(pods, (pod) => newest !== undefined && isOwnedBy(pod, newest));
    }
    case 'DaemonSet.apps': {
      const [newest] = (await listOwned(ControllerRevisions)).sort((a, b) => b.revision - a.revision);
      return split(await listOwned(Pods), (pod) => hashOf(pod) === hashOf(newest));
    }
    case STATEFUL_SET:
      return split(await listOwned(Pods), (pod) => hashOf(pod) === workload.status?.updateRevision);
    default:
      return split(await listOwned(Pods), () => true);
  }
}

async function causeAmong(api: MemberApi, pods: readonly Pod[]): Promise<PodCause | undefined> {
  const worst = worstAmong(pods, Date.now());
  return worst && causeOf(worst.pod, await eventsAbout(api, worst.pod), Date.now());
}

export interface Subject {
  readonly kind: KindName;
  readonly groupKind: string;
  readonly ref: Ref;
  /** When its revision was applied, in milliseconds since 1970. */
  readonly appliedAt: number;
}

async function examineWorkload(api: MemberApi, { kind, groupKind, ref, appliedAt }: Subject): Promise<Finding> {
  const workload = await api.get({ ...kind, schema: workloadSchema }, ref);
  const { generation = 0 } = workload?.metadata ?? {};
  // Until its controller has seen the template, it cannot be told which pods are of that template.
  const seen = workload?.status?.observedGeneration ?? (groupKind === 'Job.batch' ? generation : 0);
  if (!workload || seen < generation) return {};

  const pods = await podsOf(api, groupKind, workload);
  const inTheWay = groupKind === STATEFUL_SET ? podsInTheWay(workload, pods, appliedAt) : [];
  const cause = (await causeAmong(api, pods.current)) ?? obstacleAmong(pods, Date.now());
  const [failures, podsRead] = [workload.status?.failed, pods.current.length + pods.outdated.length];
  if (cause) {
    return {
      podsRead,
      inTheWay,
      cause: failures ? { ...cause, why: `${failures} of its pods failed: ${cause.why}` } : cause,
    };
  }
  // Only these kinds have a condition for pods that the server refuses.
  if (['Deployment.apps', 'ReplicaSet.apps'].includes(groupKind)) return { podsRead };
  return { podsRead, ...blockedBy(complaintIn(await eventsAbout(api, workload), 'FailedCreate')) };
}

async function examinePod(api: MemberApi, { ref }: Subject): Promise<Finding> {
  const pod = await api.get(Pods, ref);
  return { cause: pod && (await causeAmong(api, [pod])) };
}

async function examineClaim(api: MemberApi, { ref }: Subject): Promise<Finding> {
  const claim = await api.get(Claims, ref);
  if (!claim) return {};
  const { storageClassName: name, volumeName } = claim.spec ?? {};
  if (name && !volumeName && !annotationOf(claim, SELECTED_NODE)) {
    const storageClass = await api.get(StorageClasses, { name });
    if (storageClass?.volumeBindingMode === 'WaitForFirstConsumer') return { isAtRest: true };
    if (!storageClass) return blockedBy(`it is Pending, and there is no StorageClass ${name}`);
  }
  const complaint = complaintIn(await eventsAbout(api, claim), 'ProvisioningFailed', 'FailedBinding', 'VolumeMismatch');
  return blockedBy(complaint && `it is Pending: ${complaint}`);
}

export type Examiner = (api: MemberApi, subject: Subject) => Promise<Finding>;

export const EXAMINERS: ReadonlyMap<string, Examiner> = new Map([
  ['Deployment.apps', examineWorkload],
  ['ReplicaSet.apps', examineWorkload],
  ['DaemonSet.apps', examineWorkload],
  [STATEFUL_SET, examineWorkload],
  ['Job.batch', examineWorkload],
  ['Pod', examinePod],
  [CLAIM, examineClaim],
]);
