import { afterAll, beforeAll, describe, test } from 'vitest';
import { join, stated, work } from '../support/agent-clusters.js';
import { chartAddon, chartObject, ChartShop } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import * as d from '../support/delivery.js';
import { fakeWorkloadStatus } from '../support/fake-workloads.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

// Each test has a namespace, a cluster name, a chart and an add-on, all of one name.

const RBAC = 'rbac.authorization.k8s.io';
const shop = new ChartShop();
const spy = shop.spy();
const fleet = useFleet({ flags: ['--helm', spy.program, '--removal-grace', '0s'] });
beforeAll(async () => {
  await shop.open();
  fakeWorkloadStatus(fleet.member.api);
});
afterAll(() => shop.close());

const chart = (name, spec) =>
  chartObject(name, { repository: shop.urlOf(name), chart: name, version: '1.0.0', namespace: name, ...spec });
const rendersOf = (name) => spy.calls().filter((call) => call.includes(` -- ${name} `)).length;

/** A ConfigMap with the result of each expression, and with `.Values.step`. */
const showing = (expressions, name = 'seen') => `apiVersion: v1
kind: ConfigMap
metadata: { name: "${name}" }
data:
${Object.entries({ step: '.Values.step', ...expressions })
  .map(([key, expression]) => `  ${key}: {{ ${expression} | toString | quote }}`)
  .join('\n')}
`;
const RELEASE = { release: 'list .Release.Revision .Release.IsInstall .Release.IsUpgrade' };

async function deliver(name, files, spec, options) {
  await Promise.all([shop.publish(name, '1.0.0', files), fleet.register(name, [name])]);
  await fleet.hub.put(chart(name, { values: { step: 1 }, ...spec }), chartAddon(name, options));
  return o.install(name, name);
}

async function seenAt(name, step, map = 'seen') {
  const has = ({ data }) => data.step === String(step);
  return (await fleet.member.expect(o.configMap(`${name}/${map}`), `is at step ${step}`, has)).data;
}

async function stepTo(name, step) {
  await fleet.available(name, [name]);
  await fleet.hub.put(chart(name, { values: { step } }));
  return seenAt(name, step);
}

const notApplied = async (install, message) =>
  condition(
    await fleet.hub.expectCondition(install, 'ManifestApplied', { status: 'False', message }),
    'ManifestApplied',
  );

/** As Bitnami's charts do it. */
const PASSWORD = `{{- $found := lookup "v1" "Secret" .Release.Namespace "db" }}
{{- if and .Release.IsUpgrade (not $found) }}{{ fail "the password is needed" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: { name: db }
data:
  user: {{ b64enc "admin" }}
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $found }}
`;
const APP = `apiVersion: apps/v1
kind: Deployment
metadata: { name: app }
spec:
  selector: { matchLabels: { app: app } }
  template:
    metadata:
      labels: { app: app }
      annotations: { checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }} }
    spec: { containers: [{ name: app, image: "app:1" }] }
`;
const DATABASE = {
  'templates/secret.yaml': PASSWORD,
  'templates/app.yaml': APP,
  'templates/seen.yaml': showing(RELEASE),
};

describe.concurrent('lookup', () => {
  test("finds objects and lists as Helm does, again at each revision, and never Troupe's Secrets", async ({
    expect,
  }) => {
    const { member } = fleet;
    await member.put(o.namespace('finds'), o.configMap('finds/first', { next: 'second' }));
    await member.put(o.configMap('finds/second', { zone: 'north' }), o.secret('finds/theirs', { a: 'b' }));
    const expressions = {
      chained: '(lookup "v1" "ConfigMap" "finds" (lookup "v1" "ConfigMap" "finds" "first").data.next).data.zone',
      global: '(lookup "v1" "Namespace" "ignored" "kube-system").metadata.uid',
      listed: 'pick (first (lookup "v1" "Secret" "finds" "").items) "apiVersion" "kind" "data" | toJson',
      missing: 'lookup "v1" "ConfigMap" "finds" "missing" | toJson',
      unknown: 'lookup "v1" "Unknown" "finds" "first" | toJson',
      version: '.Capabilities.KubeVersion | toJson',
      apis: 'list (.Capabilities.APIVersions.Has "policy/v1beta1") (.Capabilities.APIVersions.Has "apps/v1/Deployment")',
    };
    const archive = await shop.publish('helms', '1.0.0', { 'templates/seen.yaml': showing(expressions) });
    await shop.helm('install', 'helms', archive, '--kubeconfig', member.file, '-n', 'default', '--set', 'step=1');
    const records = 'lookup "v1" "Secret" "" "" | toJson | contains "troupe.dev/release"';
    await deliver('finds', { 'templates/seen.yaml': showing({ ...expressions, records }) });
    expect(await seenAt('finds', 1)).toEqual({ ...(await seenAt('default', 1)), chained: 'north', records: 'false' });

    await member.put(o.configMap('finds/second', { zone: 'south' }));
    const renders = rendersOf('finds');
    await member.delete(o.configMap('finds/seen'));
    expect([(await seenAt('finds', 1)).chained, rendersOf('finds')]).toEqual(['north', renders]);
    expect(await stepTo('finds', 2)).toMatchObject({ chained: 'south', records: 'false' });

    const record = 'lookup "v1" "Secret" "troupe-system" "release.finds.finds"';
    await shop.publish('finds', '2.0.0', { 'templates/seen.yaml': showing({ record }) });
    await fleet.hub.put(chart('finds', { version: '2.0.0' }));
    await notApplied(
      o.install('finds', 'finds'),
      /lookup of Secret troupe-system\/release.finds.finds .* Troupe's own/,
    );
  });

  test("has the executor's rights, and a refusal is not taken for nothing", async ({ expect }) => {
    const role = (resources) =>
      o.manifest(`${RBAC}/v1`, 'Role', 'rights/rights', { rules: [{ apiGroups: [''], resources, verbs: ['*'] }] });
    await fleet.member.put(
      o.namespace('rights'),
      o.secret('rights/key', { key: 'value' }),
      o.configMap('rights/there', { a: 'b' }),
      d.serviceAccount('rights/rights'),
      role(['configmaps']),
      o.manifest(`${RBAC}/v1`, 'RoleBinding', 'rights/rights', {
        roleRef: { apiGroup: RBAC, kind: 'Role', name: 'rights' },
        subjects: [{ kind: 'ServiceAccount', namespace: 'rights', name: 'rights' }],
      }),
    );
    const expressions = {
      key: 'dig "data" "key" "none" (lookup "v1" "Secret" "rights" "key")',
      // The chart would ask for what is forbidden only if the first found nothing.
      either: '(or (lookup "v1" "ConfigMap" "rights" "there") (lookup "v1" "Node" "" "")).kind',
    };
    const executor = { subject: { type: 'ServiceAccount', serviceAccount: { namespace: 'rights', name: 'rights' } } };
    const install = await deliver('rights', { 'templates/seen.yaml': showing(expressions) }, { executor });
    await notApplied(install, /lookup of Secret rights\/key failed: the executor, .* may not get Secret/);
    expect(await fleet.member.get(o.configMap('rights/seen'))).toBeUndefined();
    await fleet.member.put(role(['configmaps', 'secrets']));
    expect(await seenAt('rights', 1)).toMatchObject({ key: btoa('value'), either: 'ConfigMap' });
  });

  test("keeps what it found in a Secret out of helm's errors and the member's", async ({ expect }) => {
    const secret = 'hunter2 is no label';
    await fleet.member.put(o.namespace('quiet'), o.secret('quiet/key', { key: secret }));
    const key = '(lookup "v1" "Secret" "quiet" "key").data.key';
    const install = await deliver('quiet', {
      'templates/a.yaml': `{{ fail (print "got " ${key} " " (b64dec ${key})) }}`,
    });
    const failed = await notApplied(install, /got … …/);
    await shop.publish('quiet', '2.0.0', {
      'templates/a.yaml': `{ apiVersion: v1, kind: ConfigMap, metadata: { name: a, labels: { a: {{ b64dec ${key} | quote }} } } }`,
    });
    await fleet.hub.put(chart('quiet', { version: '2.0.0' }));
    const refused = await notApplied(install, /metadata.labels: Invalid value: "…"/);
    expect(JSON.stringify([failed, refused])).not.toMatch(/hunter2|aHVudGVy/);
  });

  test('finds a generated password, which restarts no pod, can be rotated, and stays with the data', async ({
    expect,
  }) => {
    const { hub, member } = fleet;
    const once = `{{ if not (lookup "v1" "Secret" "kept" "once") }}
{ apiVersion: v1, kind: Secret, metadata: { name: once }, stringData: { token: {{ randAlphaNum 20 | quote }} } }
{{ end }}`;
    await deliver('kept', { ...DATABASE, 'templates/once.yaml': once, 'templates/claim.yaml': d.claim('data') });
    expect((await seenAt('kept', 1)).release).toBe('[1 true false]');
    const objects = [o.secret('kept/db'), o.secret('kept/once'), o.deployment('kept/app')];
    const read = () =>
      Promise.all(
        objects.map((each) => member.expect(each).then(({ metadata, data, spec }) => [metadata.uid, data ?? spec])),
      );
    const before = await read();
    expect((await stepTo('kept', 2)).release).toBe('[2 false true]');
    await fleet.available('kept', ['kept']);
    expect(await read()).toEqual(before);

    const rotated = { user: btoa('admin'), password: btoa('rotated') };
    await member.patch(objects[0], { data: { ...rotated, user: btoa('drifted') } });
    expect((await member.expect(objects[0], 'is repaired', ({ data }) => data.user === rotated.user)).data).toEqual(
      rotated,
    );

    await member.delete(o.secret('troupe-system/release.kept.kept'));
    expect((await stepTo('kept', 3)).release).toBe('[3 false true]');
    await fleet.available('kept', ['kept']);
    await hub.delete(o.addon('kept'));
    await hub.expectGone(o.addon('kept'));
    expect([(await member.get(objects[0])).data, (await member.get(objects[1])).data]).toEqual([rotated, before[1][1]]);
  });

  test('is not needed to keep what a chart generates only at its install', async ({ expect }) => {
    const secret = (name, value) =>
      `{ apiVersion: v1, kind: Secret, metadata: { name: ${name} }, stringData: { a: "${value}" } }`;
    const atInstall = (text) => `{{ if .Release.IsInstall }}${text}{{ end }}`;
    const files = {
      'templates/whole.yaml': atInstall(secret('whole', '{{ randAlphaNum 20 }}')),
      'templates/key.yaml': secret('key', atInstall('{{ randAlphaNum 20 }}')),
      'templates/plain.yaml': atInstall(secret('plain', 'text')),
      'templates/seen.yaml': showing({}),
    };
    await deliver('once', files);
    const read = () =>
      Promise.all(['whole', 'key'].map(async (name) => (await fleet.member.expect(o.secret(`once/${name}`))).data));
    const before = await read();
    await stepTo('once', 2);
    await fleet.available('once', ['once']);
    await fleet.member.delete(o.secret('troupe-system/release.once.once'));
    for (const step of [3, 4]) await stepTo('once', step);
    await fleet.member.expectGone(o.secret('once/plain'));
    expect(await read()).toEqual(before);
  });

  test("goes on from Helm's count in an adopted release, and a return to old values is an upgrade", async ({
    expect,
  }) => {
    const { member } = fleet;
    const archive = await shop.publish('counts', '1.0.0', DATABASE);
    const helm = (...args) =>
      shop.helm(...args, archive, '--kubeconfig', member.file, '-n', 'counts', '--set', 'step=1');
    await helm('install', '--create-namespace', 'counts');
    await helm('upgrade', 'counts');
    const app = await member.get(o.deployment('counts/app'));
    await deliver('counts', DATABASE, {}, { annotations: { 'troupe.dev/adopt': 'true' } });
    await fleet.available('counts', ['counts']);
    const seen = [await seenAt('counts', 1), await stepTo('counts', 2), await stepTo('counts', 1)];
    expect(seen.map(({ release }) => release)).toEqual(['[2 false true]', '[3 false true]', '[4 false true]']);
    expect((await member.get(app)).spec).toEqual(app.spec);
  });

  test("sees an upgrade when a cluster's label changes its values", async ({ expect }) => {
    const label = (step) => fleet.hub.patch(o.managedCluster('label'), { metadata: { labels: { step } } });
    await deliver('label', { 'templates/seen.yaml': showing(RELEASE) }, { values: { step: '{{CLUSTER_LABEL:step}}' } });
    await fleet.hub.expect(o.managedCluster('label'));
    await label('1');
    await fleet.available('label', ['label']);
    await label('2');
    expect((await seenAt('label', 2)).release).toBe('[2 false true]');
  });

  test("finds nothing behind OCM's agent or in a preview, which say so", async ({ expect }) => {
    const { hub } = fleet;
    const plain = { 'templates/seen.yaml': `# No lookup "v1" here.\n${showing(RELEASE)}` };
    await Promise.all([
      shop.publish('blind', '1.0.0', DATABASE),
      shop.publish('blind', '2.0.0', plain),
      join(hub, 'blind', ['blind']),
    ]);
    const releaseAt = async (step, version = '1.0.0') => {
      await hub.put(chart('blind', { version, values: { step } }), chartAddon('blind'));
      const seenIn = (live) => live.spec.workload.manifests.find(({ data }) => data?.step === String(step));
      const live = await hub.expect(work('blind', 'blind'), `is at step ${step}`, seenIn);
      const conditions = ['Applied', 'Available'].map((type) =>
        stated(type, 'True', { observedGeneration: live.metadata.generation }),
      );
      await hub.patch(work('blind', 'blind'), { status: { conditions } }, '/status');
      await hub.expectCondition(o.install('blind', 'blind'), 'ManifestApplied');
      return seenIn(live).data.release;
    };
    expect([await releaseAt(1), await releaseAt(2)]).toEqual(['[1 true false]', '[1 true false]']);
    await hub.expectCondition(o.install('blind', 'blind'), 'LookupUnavailable', { message: /calls lookup/ });

    const input = JSON.stringify(chart('blind', { values: { step: 2, unused: true } }));
    const { stdout } = await runCli(['diff', '-f', '-', '--kubeconfig', hub.file, '--helm', spy.program], { input });
    expect(stdout).toContain('the chart calls lookup, which finds nothing in a preview');

    expect(await releaseAt(3, '2.0.0')).toBe('[3 false true]');
    await hub.expect(o.install('blind', 'blind'), 'has no note', (live) => !condition(live, 'LookupUnavailable'));
  });
});

// One of these changes what the member serves, which would keep the other's clusters from sharing.
describe('a render', () => {
  test('is shared by clusters whose lookups find nothing, and by no others', async ({ expect }) => {
    const clusters = ['shares-a', 'shares-b'];
    await Promise.all([fleet.register('shares', clusters), fleet.member.put(o.configMap('default/there', { a: 'b' }))]);
    // The two are one server, where their objects would collide, so the chart shows what it has found by failing.
    const rendersToFind = async (name, message) => {
      const template = `{{ fail (print "found " (lookup "v1" "ConfigMap" "default" "${name}").data) }}`;
      await shop.publish(name, '1.0.0', { 'templates/a.yaml': template });
      await fleet.hub.put(chart(name), chartAddon(name, { placements: ['shares'] }));
      for (const each of clusters) await notApplied(o.install(name, each), message);
      return rendersOf(name);
    };
    const renders = [rendersToFind('absent', /found <nil>/), rendersToFind('there', /found map\[a:b\]/)];
    expect(await Promise.all(renders)).toEqual([1, 1 + clusters.length]);
  });

  test('waits for a broken aggregated API only if it looks into it', async ({ expect }) => {
    const { member } = fleet;
    const service = { namespace: 'default', name: 'missing' };
    const spec = {
      group: 'broken.io',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
      service,
    };
    const broken = o.manifest('apiregistration.k8s.io/v1', 'APIService', 'v1.broken.io', { spec });
    await member.put(broken);
    await until('it is listed', async () =>
      (await member.api.servedApis()).some(({ apiVersion }) => apiVersion === 'broken.io/v1'),
    );
    const asking = (api) => ({ 'templates/seen.yaml': showing({ found: `lookup "${api}" "Thing" "" "" | toJson` }) });
    const [install] = await Promise.all([
      deliver('asks', asking('broken.io/v1')),
      deliver('other', asking('absent.io/v1')),
    ]);
    await notApplied(install, /lookup of the API broken.io\/v1 failed: its server does not answer/);
    expect((await seenAt('other', 1)).found).toBe('{}');
    await member.delete(broken);
    expect((await seenAt('asks', 1)).found).toBe('{}');
  });
});
