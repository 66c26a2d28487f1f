import { Jobs, StatefulSets } from '../../src/seaweed/kinds.js';
import { draftOf, stampOf } from '../../src/seaweed/plan/changes.js';
import { intentOf, planOf } from '../../src/seaweed/plan/plan.js';
import { Scene } from '../../src/seaweed/plan/scene.js';
import { readinessOf } from '../../src/seaweed/plan/verdicts.js';
import { rendered, storeOf } from './seaweed.js';

export const NOW = Date.parse('2026-01-01T00:00:00Z');
export const owner = { metadata: { name: 's', namespace: 'ns', uid: 'u', generation: 1 } };

/** The child as the server has it once its pods are ready. */
export function stored(child) {
  const live = JSON.parse(JSON.stringify(draftOf(child, owner)));
  if (child.template) live.metadata.labels['troupe.dev/template'] = stampOf(child, live);
  const { replicas } = child.fields;
  live.metadata.generation = 1;
  live.status = { observedGeneration: 1, replicas, readyReplicas: replicas, updatedReplicas: replicas };
  return live;
}

export const sceneOf = (found, { seaweed = owner, ...observed } = {}) =>
  new Scene(seaweed, found, { claims: [], filerPods: [], storageClasses: [], hasMonitors: true, ...observed });

/** A Seaweed that has come up with exactly this spec, and so without a claim that the filer did not ask for. */
export const running = (changes, observed) =>
  sceneOf(
    Object.values(rendered(changes)).map((child) => ({ kind: child.kind, live: stored(child) })),
    observed,
  );

export const setIn = (scene, name) => scene.get({ kind: StatefulSets, name });

export function planned(changes, scene) {
  const intent = intentOf(storeOf(changes), scene, NOW);
  const plan = planOf(intent, scene);
  const child = (name, kind = StatefulSets) => plan.children.find((each) => each.kind === kind && each.name === name);
  return {
    ...{ ...intent, ...plan, child, ready: readinessOf(intent.store, intent, scene) },
    size: (name = 's-volume') => child(name)?.fields.replicas,
    jobs: plan.children.filter(({ kind }) => kind === Jobs).map(({ name }) => name),
    gone: plan.surplus.map(({ kind, live }) => `${kind.kind} ${live.metadata.name}`),
  };
}
