import { Jobs, StatefulSets } from '../../src/seaweed/kinds.js';
import { draftOf, templateHashOf } from '../../src/seaweed/plan/changes.js';
import { ObservedState } from '../../src/seaweed/plan/observed-state.js';
import { desiredStateOf, planOf } from '../../src/seaweed/plan/plan.js';
import { readinessOf } from '../../src/seaweed/plan/readiness.js';
import { rendered, seaweedOf } from './seaweed.js';

export const NOW = Date.parse('2026-01-01T00:00:00Z');
export const owner = { metadata: { name: 's', namespace: 'ns', uid: 'u', generation: 1 } };

/** The child as the server has it once its pods are ready. */
export function stored(child) {
  const live = JSON.parse(JSON.stringify(draftOf(child, owner)));
  if (child.template) live.metadata.labels['troupe.dev/template'] = templateHashOf(child, live);
  const { replicas } = child.fields;
  live.metadata.generation = 1;
  live.status = { observedGeneration: 1, replicas, readyReplicas: replicas, updatedReplicas: replicas };
  return live;
}

export const observedOf = (children, { seaweed = owner, claims = [], storageClasses = [], pods = [] } = {}) =>
  new ObservedState(seaweed, children, { claims, pods, filerPods: [], storageClasses, hasMonitors: true });

/** A Seaweed that has come up with exactly this spec, and so without a claim that the filer did not ask for. */
export const running = (changes, related) =>
  observedOf(
    Object.values(rendered(changes)).map((child) => ({ kind: child.kind, live: stored(child) })),
    related,
  );

export const setIn = (observed, name) => observed.get({ kind: StatefulSets, name });

export function planned(changes, observed) {
  const desired = desiredStateOf(seaweedOf(changes), observed, NOW);
  const plan = planOf(desired, observed);
  const child = (name, kind = StatefulSets) => plan.children.find((each) => each.kind === kind && each.name === name);
  return {
    ...{ ...desired, ...plan, child, ready: readinessOf(desired, observed) },
    size: (name = 's-volume') => child(name)?.fields.replicas,
    jobs: plan.children.filter(({ kind }) => kind === Jobs).map(({ name }) => name),
    gone: plan.obsolete.map(({ kind, live }) => `${kind.kind} ${live.metadata.name}`),
  };
}
