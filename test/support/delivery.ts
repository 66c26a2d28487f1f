import * as o from './objects.js';

// Manifests and probes for the tests of what happens on a member.

export const ORPHAN = { [`${o.ADDON}/deletion-orphan`]: '' };
export const PRE_DELETE = { [`${o.ADDON}/addon-pre-delete`]: '' };
export const REPLACE = { 'troupe.dev/replace': 'true' };
const RBAC = 'rbac.authorization.k8s.io/v1';

export const annotated = (object, annotations) => ({ ...object, metadata: { ...object.metadata, annotations } });
export const inventoryOf = (name, cluster = name) => o.configMap(`troupe-system/inventory.${cluster}.${name}`);

/** The CRD of `KIND.GROUP`. With `fields`, its spec may have only those. */
export function crd(group, kind = 'Widget', fields = undefined) {
  const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const spec = fields
    ? { type: 'object', properties: Object.fromEntries(fields.map((f) => [f, { type: 'string' }])) }
    : open;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec, status: open } } };
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
  return o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.${group}`, {
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
}

export const widget = (group, key, spec = {}) => o.manifest(`${group}/v1`, 'Widget', key, { spec });
export const serviceAccount = (key) => o.manifest('v1', 'ServiceAccount', key);
export const clusterRole = (name, fields) => o.manifest(RBAC, 'ClusterRole', name, fields);

export const roleBinding = (key, role, account) =>
  o.manifest(RBAC, 'RoleBinding', key, {
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
    subjects: [{ kind: 'ServiceAccount', name: account, namespace: key.split('/')[0] }],
  });

const CLAIMED = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
export const DELETE_DATA = { 'troupe.dev/delete-data': 'true' };
export const claim = (key, spec) => o.manifest('v1', 'PersistentVolumeClaim', key, { spec: { ...CLAIMED, ...spec } });

/** Its claims are called `data-NAME-N`. */
export function statefulSet(key, whenDeleted = 'Retain', spec = {}) {
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: CLAIMED }];
  const storage = { volumeClaimTemplates, persistentVolumeClaimRetentionPolicy: { whenDeleted } };
  return { ...o.deployment(key, 'app:1', { ...storage, ...spec }), kind: 'StatefulSet' };
}

export function ownedBy(object, { apiVersion, kind, metadata: { name, uid } }) {
  return { ...object, metadata: { ...object.metadata, ownerReferences: [{ apiVersion, kind, name, uid }] } };
}

const podSpec = (image) => ({ restartPolicy: 'Never', containers: [{ name: 'app', image }] });
export const pod = (key, image = 'app:1') => o.manifest('v1', 'Pod', key, { spec: podSpec(image) });
export const job = (key, image = 'app:1', spec = {}) =>
  o.manifest('batch/v1', 'Job', key, { spec: { template: { spec: podSpec(image) }, ...spec } });

/** A webhook that refuses all that it intercepts, as one does until its pods run: its Service does not exist. */
export const deadWebhook = (name, group) =>
  o.manifest('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', name, {
    webhooks: [
      {
        name: `check.${group}`,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        failurePolicy: 'Fail',
        clientConfig: { service: { namespace: 'default', name: 'absent' } },
        rules: [
          { apiGroups: [group], apiVersions: ['*'], resources: ['*'], operations: ['CREATE', 'UPDATE', 'DELETE'] },
        ],
      },
    ],
  });

/** Ends a Job as its controller would. These servers have none. */
export async function finishJob(server, object, outcome) {
  const now = new Date().toISOString().replace(/\.\d+/, '');
  const types = outcome === 'Complete' ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
  const conditions = types.map((type) => ({ type, status: 'True', reason: 'Test', lastTransitionTime: now }));
  const status = { startTime: now, conditions, ...(outcome === 'Complete' && { completionTime: now }) };
  await server.expect(object);
  return server.patch(object, { status }, '/status');
}

/** A template's `spec` that gives one object an update strategy. */
export function handling(...rules) {
  const manifestConfigs = rules.map(([resource, { metadata }, updateStrategy]) => ({
    resourceIdentifier: {
      group: resource === 'deployments' ? 'apps' : '',
      resource,
      name: metadata.name,
      namespace: metadata.namespace,
    },
    updateStrategy,
  }));
  return { spec: { agentSpec: { manifestConfigs } } };
}

/** Waits until the member's inventory lists these names and no others, at a revision that is wholly applied. */
export function inventoried(member, name, names) {
  return member.expect(inventoryOf(name), `lists ${names}`, ({ data }) => {
    const { revision, objects } = JSON.parse(data['inventory.json']);
    return revision && String(objects.map((entry) => entry.name).sort()) === String(names.toSorted());
  });
}

/** Waits for the object to be another than `before`. */
export const remade = (member, object, before) =>
  member.expect(object, 'is made again', (live) => live.metadata.uid !== before.metadata.uid);

/** A deleted namespace, CRD or claim takes a while to go. */
export async function isGoing(member, object) {
  const live = await member.get(object);
  return !live || Boolean(live.metadata.deletionTimestamp);
}
