import { installStatusOf } from '../../src/domain/install/status.js';
import { recordsOf } from '../../src/domain/rollout/plan.js';
import { VIEWED } from '../../src/operations/hub-view.js';
import { overlay } from '../../src/operations/overlay.js';
import { planIn, scheduleIn } from '../../src/operations/planning.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import * as o from './objects.js';
import { HEALTHY } from './planning.js';

// A hub in memory, as the CLI reads it, with one add-on: "app", on the clusters a and b.

const EVERYONE = o.manifest(`${o.CLUSTER}/v1beta2`, 'ManagedClusterSet', 'global', {
  spec: { clusterSelector: { selectorType: 'LabelSelector', labelSelector: {} } },
});

export const cluster = (name, env) => o.remoteSecret(name, { [name]: 'unread' }, { env });
export const app = (version) => o.template('app', [o.marker('app', version)]);
export const applied = (view, objects) =>
  overlay(
    view,
    objects.map((value) => ({ source: 'f', value: JSON.parse(JSON.stringify(value)) })),
    { troupe: 'troupe-system', fallback: 'default' },
  );

/** The hub once the install reconciler has written one install's status. */
export function reconciled(view, name, facts) {
  const live = view.installs.get(`${name}/app`) ?? { metadata: { name: 'app', namespace: name, uid: name }, spec: {} };
  const status = installStatusOf(live, {
    evidence: { state: undefined },
    isRendered: true,
    addonApi: OWN_ADDON_API,
    now: new Date(),
    ...facts,
  });
  const install = { ...live, status: { ...live.status, ...status } };
  return { ...view, installs: new Map(view.installs).set(`${name}/app`, install) };
}

/** The hub once these are applied and the controllers have taken one step, in which every cluster reports `state`. */
export function after(before, objects, state = HEALTHY) {
  let view = { ...applied(before, objects).view, decisions: new Map() };
  for (const [key, placement] of view.placements) {
    const decisions = scheduleIn(view, placement).groups.flatMap(({ clusters }) =>
      clusters.map(({ name }) => ({ clusterName: name })),
    );
    const labels = { [`${o.CLUSTER}/placement`]: placement.metadata.name };
    view.decisions.set(key, { metadata: { ...placement.metadata, labels }, status: { decisions } });
  }
  const addon = view.addons.get('app');
  for (const [name, assignment] of planIn(view, addon).plan.assignments) {
    view = reconciled(view, name, { assignment, evidence: { state: assignment.wait ? undefined : state } });
  }
  const annotations = { ...addon.metadata.annotations, ...recordsOf(addon, planIn(view, addon).plan) };
  return { ...view, addons: new Map([['app', { ...addon, metadata: { ...addon.metadata, annotations } }]]) };
}

export function hubWith(...more) {
  const empty = Object.fromEntries(Object.keys(VIEWED).map((kind) => [kind, new Map()]));
  const view = applied(empty, [cluster('a', 'prod'), cluster('b', 'prod'), cluster('c', 'test')]).view;
  for (const [name, { metadata }] of view.clusters) {
    metadata.annotations['troupe.dev/source'] = JSON.stringify({ version: 1, secret: name, labels: ['env'] });
  }
  return after(view, [
    EVERYONE,
    o.binding('global'),
    o.placement('app', o.selecting({ env: 'prod' })),
    app('1'),
    o.addon('app'),
    ...more,
  ]);
}
