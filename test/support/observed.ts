import { Selection, viewOf } from '../../src/domain/addon/selection.js';
import * as o from './objects.js';

// Stored objects for the pure rules of removal: the add-on "app", its Placement "default/app" and the cluster "east".

export const DELETED = { deletionTimestamp: '2030-01-01T00:00:00Z' };
export const FINALIZER = 'troupe.dev/withdraw';

/** The object as a server would hold it. Annotations are merged, and other metadata replaced. */
export function stored(object, uid, { annotations, ...metadata } = {}) {
  const merged = { ...object.metadata.annotations, ...annotations };
  return { ...object, metadata: { ...object.metadata, uid, resourceVersion: '1', ...metadata, annotations: merged } };
}

export const noted = (fields) => ({
  'troupe.dev/selected-by': JSON.stringify({
    version: 1,
    placements: ['default/app'],
    cluster: 'cluster-uid',
    addon: 'addon-uid',
    ...fields,
  }),
});

export const addon = (metadata, options) => stored(o.addon('app', options), 'addon-uid', metadata);

export const cluster = (metadata) =>
  stored(o.managedCluster('east', { annotations: { 'troupe.dev/delivery': 'push' } }), 'cluster-uid', metadata);

export function install(metadata = {}) {
  const owner = { apiVersion: `${o.ADDON}/v1beta1`, kind: 'ClusterManagementAddOn', name: 'app', uid: 'addon-uid' };
  return stored(o.install('app', 'east'), 'install-uid', {
    finalizers: [FINALIZER],
    ownerReferences: [{ ...owner, controller: true }],
    ...metadata,
    annotations: { ...noted(), ...metadata.annotations },
  });
}

export const decided = (clusters, complete = true) =>
  viewOf(stored(o.placement('app'), 'p'), { uid: 'p', complete, groups: [{ index: 0, name: '', clusters }] });

export const VIEWS = {
  selected: decided(['east']),
  unselected: decided(['west']),
  empty: decided([]),
  incomplete: decided([], false),
  pending: { is: 'pending' },
  missing: { is: 'missing' },
};

/** A healthy, selected install, but for what is given. */
export function observed({ view = 'selected', ...parts } = {}) {
  const whole = { name: 'east', addon: addon(), cluster: cluster(), install: install(), ...parts };
  return { ...whole, selection: new Selection(whole.addon, () => VIEWS[view]) };
}
