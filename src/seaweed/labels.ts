// The selector labels are the same as the SeaweedFS operator's. A workload's selector is immutable, so they must stay.

/** On a ManagedCluster: run the Seaweeds of this member. */
export const OPT_IN = 'troupe.dev/seaweed';
/** On a Seaweed: the cron schedule for balancing its volumes. */
export const BALANCE_SCHEDULE = 'troupe.dev/balance-schedule';
/** On a workload. It is a label because changing an annotation would increment a Deployment's generation. */
export const TEMPLATE_HASH = 'troupe.dev/template';
/** On a workload, from when Troupe writes a pod template until all of its pods are healthy. */
export const UPGRADE = 'troupe.dev/upgrade';
/** On a workload and its pod template, followed by a volume's name: the digest of what the pods read from it. */
export const INPUT_PREFIX = 'input.troupe.dev/';
/** On any other child: the optional fields that Troupe has set, so that it can unset them later. */
export const EXTRAS = 'troupe.dev/extras';
/** On the claim that holds the saved filer metadata: the current step of the migration. */
export const MIGRATION = 'troupe.dev/migration';
/** Added to the filer Service's selector to block clients while metadata may be missing. No pod has it. */
export const SUSPENDED = 'troupe.dev/suspended';

export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const INSTANCE = 'app.kubernetes.io/instance';
export const COMPONENT = 'app.kubernetes.io/component';
export const TOPOLOGY = 'seaweedfs/topology';
export const POD_NAME = 'statefulset.kubernetes.io/pod-name';
export const CHILD_SELECTOR = 'app.kubernetes.io/name=seaweedfs';

export type Labels = Readonly<Record<string, string>>;

export function labelsOf(seaweed: string, component: string, group?: string): Labels {
  return {
    [MANAGED_BY]: 'seaweedfs-operator',
    'app.kubernetes.io/name': 'seaweedfs',
    [COMPONENT]: component,
    [INSTANCE]: seaweed,
    ...(group !== undefined && { [TOPOLOGY]: group }),
  };
}
