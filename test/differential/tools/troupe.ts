import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../src/cli/dev/processes.js';
import { historyOf } from '../../../src/domain/rollout/history.js';
import type { Addon } from '../../../src/resources/ocm/addon.js';
import { at, type Json, type JsonObject, listAt, toJson } from '../json.js';
import { MEMBER, PLACEMENT, type Rig } from '../rig.js';
import { type Manifest, manifestsAt } from '../series.js';
import type { Change } from './tool.js';

const ADDON = 'addon.open-cluster-management.io';
const DEADLINE_MS = 120_000;
/** A refusal may pass, as when a CRD is not served yet. It counts once it has stood for this long. */
const PATIENCE_MS = 12_000;
/** Some objects never get healthy without nodes. An applied revision then counts once nothing was written for this long. */
const QUIET_MS = 5000;

const addonOf = (name: string): Manifest => ({
  apiVersion: `${ADDON}/v1beta1`,
  kind: 'ClusterManagementAddOn',
  metadata: { name },
});
const installOf = (name: string): Manifest => ({
  ...addonOf(name),
  kind: 'ManagedClusterAddOn',
  metadata: { name, namespace: MEMBER },
});
const conditionOf = (install: Json | undefined, type: string): Json | undefined =>
  listAt(install, 'status', 'conditions').find((each) => at(each, 'type') === type);

interface Progress {
  readonly install: Manifest | undefined;
  readonly assigned: string;
  readonly applied: Json | undefined;
}

async function progressOf({ hub, member }: Rig, name: string): Promise<Progress> {
  const metadata = { namespace: 'troupe-system', name: `inventory.${MEMBER}.${name}` };
  const [install, inventory] = await Promise.all([
    hub.get(installOf(name)),
    member.get({ apiVersion: 'v1', kind: 'ConfigMap', metadata }),
  ]);
  const assigned = toJson(listAt(install, 'status', 'configReferences').map((each) => at(each, 'desiredConfig')));
  const applied = at(JSON.parse((at(inventory, 'data', 'inventory.json') ?? '{}') as string) as Json, 'revision');
  return { install, assigned, applied };
}

function configOf({ repository }: Rig, { series, index, chart }: Change): [Manifest, JsonObject] {
  const { name } = series;
  if (chart && series.source === 'chart') {
    const spec = {
      repository: repository.urlOf(chart),
      chart: chart.chart,
      version: chart.version,
      namespace: name,
      values: chart.values,
    };
    return [
      { apiVersion: 'troupe.dev/v1alpha1', kind: 'Chart', metadata: { name }, spec },
      { group: 'troupe.dev', resource: 'charts', name },
    ];
  }
  const spec = { addonName: name, agentSpec: { workload: { manifests: manifestsAt(series, index) } } };
  return [
    { apiVersion: `${ADDON}/v1alpha1`, kind: 'AddOnTemplate', metadata: { name }, spec },
    { group: ADDON, resource: 'addontemplates', name },
  ];
}

async function publish(rig: Rig, change: Change): Promise<void> {
  const { name, adoption } = change.series;
  const [config, reference] = configOf(rig, change);
  await rig.hub.replace(config);
  await rig.hub.merge({
    ...addonOf(name),
    metadata: { name, annotations: adoption && { 'troupe.dev/adopt': 'true' } },
    spec: { defaultConfigs: [reference], installStrategy: { type: 'Placements', placements: [PLACEMENT] } },
  });
}

async function undo({ hub }: Rig, name: string): Promise<void> {
  const [to, from] = historyOf((await hub.get(addonOf(name))) as unknown as Addon).slice(-2);
  const annotations = { 'troupe.dev/undo': `${from?.revision ?? 0} to ${to?.revision ?? 0}` };
  await hub.merge({ ...addonOf(name), metadata: { name, annotations } });
}

/** Resolves once the install has applied a newer revision than before, and has run its hooks. */
async function settled(rig: Rig, name: string, before: Progress, isExpected: Promise<boolean>): Promise<void> {
  const start = performance.now();
  let [seen, since] = ['', start];
  for (;;) {
    await sleep(100);
    const { install, assigned, applied } = await progressOf(rig, name);
    const [progress, verdict] = [conditionOf(install, 'Progressing'), conditionOf(install, 'ManifestApplied')];
    const writes = rig.member.audit.writes().filter(({ id }) => id.includes(name)).length;
    const [now, state] = [performance.now(), toJson([assigned, applied, at(verdict, 'reason'), writes])];
    if (state !== seen) [seen, since] = [state, now];
    if (now - start > DEADLINE_MS) {
      throw new Error(`it does not finish: ${toJson(at(install, 'status', 'conditions'))}`);
    }
    if (assigned === before.assigned) continue;
    if (at(verdict, 'status') === 'True') {
      if (at(progress, 'reason') === 'Completed' || (applied !== before.applied && now - since > QUIET_MS)) return;
    } else if (verdict && at(verdict, 'reason') !== 'Waiting' && (!(await isExpected) || now - since > PATIENCE_MS)) {
      throw new Error(at(verdict, 'message') as string);
    }
  }
}

/** Makes the change as a user of Troupe does. `isExpected` says whether any other tool has made it. */
export async function troupe(rig: Rig, change: Change, isExpected: Promise<boolean>): Promise<void> {
  const { name, steps } = change.series;
  if (steps[change.index]?.is === 'uninstall') {
    await rig.hub.delete(addonOf(name));
    await until('the add-on is gone', async () => !(await rig.hub.get(addonOf(name))), DEADLINE_MS);
    return;
  }
  const before = await progressOf(rig, name);
  await (change.chart ? publish(rig, change) : undo(rig, name));
  await settled(rig, name, before, isExpected);
}
