// Labels and annotations. Those that select pods are the SeaweedFS operator's, and can never change on a workload.

/** On a ManagedCluster: run the Seaweeds of this member. */
export const OPT_IN = 'troupe.dev/seaweed';
/** On a Seaweed: when to balance its volumes, in cron's notation. */
export const BALANCE_SCHEDULE = 'troupe.dev/balance-schedule';
/** On a workload. It is a label because a new annotation counts as a new generation of a Deployment. */
export const TEMPLATE_STAMP = 'troupe.dev/template';
/** On any other child: the optional parts that Troupe has set, which it takes away when they are no longer wanted. */
export const EXTRAS = 'troupe.dev/extras';
/** On the claim that holds a save of the filer's metadata: how far the migration has come. */
export const MIGRATION = 'troupe.dev/migration';
/** In the selector of the filers' Service while they may lack metadata. No pod has it. */
export const SUSPENDED = 'troupe.dev/suspended';

export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const INSTANCE = 'app.kubernetes.io/instance';
export const COMPONENT = 'app.kubernetes.io/component';
export const TOPOLOGY = 'seaweedfs/topology';
export const POD_NAME = 'statefulset.kubernetes.io/pod-name';
export const EVERY_CHILD = 'app.kubernetes.io/name=seaweedfs';

export type Labels = Readonly<Record<string, string>>;

export function labelsOf(store: string, component: string, group?: string): Labels {
  return {
    [MANAGED_BY]: 'seaweedfs-operator',
    'app.kubernetes.io/name': 'seaweedfs',
    [COMPONENT]: component,
    [INSTANCE]: store,
    ...(group !== undefined && { [TOPOLOGY]: group }),
  };
}
