import { describe, expect, test } from 'vitest';
import * as d from '../support/delivery.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ flags: ['--removal-grace', '1s', '--hook-deadline', '20s'], collecting: true });

const holds = (object, data) =>
  fleet.member.expect(object, `holds ${JSON.stringify(data)}`, (live) =>
    Object.entries(data).every(([key, value]) => live.data?.[key] === value),
  );
const refused = (install, message, reason = 'AddonManifestAppliedFailed') =>
  fleet.hub.expectCondition(install, 'ManifestApplied', { status: 'False', reason, message });
const versionOf = async (object) => (await fleet.member.get(object)).metadata.resourceVersion;
const imageOf = (live) => live.spec.template.spec.containers[0].image;

async function installed(name, manifests, options) {
  const install = await fleet.deliver(name, manifests, options);
  await fleet.hub.expectCondition(install, 'ManifestApplied');
  return install;
}

async function uninstall(name, cluster = name) {
  await fleet.hub.delete(o.addon(name));
  await fleet.hub.expectGone(o.install(name, cluster));
}

const leftBy = (name, pattern) => fleet.hub.expectEvent(o.addon(name), pattern);

describe.concurrent('on a member', () => {
  describe('order', () => {
    test('a hundred objects with CRDs and a webhook go on and come off, in whatever order they are written', async () => {
      const { member } = fleet;
      const group = 'big.example.com';
      const some = (count, make) => Array.from({ length: count }, (_, i) => make(`n${i}`));
      const manifests = [
        d.deadWebhook('big', group),
        ...some(4, (name) => d.widget(group, `big/${name}`)),
        ...some(5, (name) => o.deployment(`big/${name}`)),
        ...some(20, (name) => d.roleBinding(`big/${name}`, `big-${name}`, name)),
        ...some(20, (name) => d.clusterRole(`big-${name}`)),
        ...some(20, (name) => d.serviceAccount(`big/${name}`)),
        ...some(27, (name) => o.configMap(`big/${name}`, { name })),
        d.crd(group),
        d.crd(group, 'Gadget'),
        o.namespace('big'),
      ];
      await installed('big', manifests);
      expect(await Promise.all(manifests.map((each) => member.get(each)))).not.toContain(undefined);
      await uninstall('big');
      for (const each of manifests) expect(await d.isGoing(member, each), each.metadata.name).toBe(true);
      expect(await member.get(d.inventoryOf('big'))).toBeUndefined();
    });

    test('a custom resource may use a field that its CRD gains in the same revision', async () => {
      const group = 'grow.example.com';
      await installed('grow', [d.crd(group, 'Widget', ['a']), d.widget(group, 'default/grow', { a: '1' })]);
      const grown = d.widget(group, 'default/grow', { a: '1', b: '2' });
      await fleet.publish('grow', [d.crd(group, 'Widget', ['a', 'b']), grown]);
      await fleet.member.expect(grown, 'has the new field', ({ spec }) => spec.b === '2');
    });

    test('a kind that something else installs is waited for, while the rest goes ahead', async () => {
      const late = d.widget('late.example.com', 'default/late');
      const install = await fleet.deliver('late', [late, o.marker('late')]);
      await refused(install, /does not serve Widget in late.example.com\/v1/, 'Waiting');
      expect(await fleet.member.get(o.markerOn('late', 'late'))).toBeDefined();
      await fleet.member.put(d.crd('late.example.com'));
      await fleet.available('late', ['late']);
      expect(await fleet.member.get(late)).toBeDefined();
    });
  });

  describe('pre-delete hooks', () => {
    test('past the deadline the removal goes on, and an Event records it', async () => {
      const hook = d.annotated(d.job('default/overdue'), d.PRE_DELETE);
      await installed('overdue', [o.marker('overdue'), hook]);
      await uninstall('overdue');
      expect(await fleet.member.get(o.markerOn('overdue', 'overdue'))).toBeUndefined();
      expect(await fleet.member.get(hook)).toBeUndefined();
      await leftBy('overdue', /did not finish by their deadline \(The pre-delete hook Job default\/overdue is running/);
    });

    test('they run only at removal, which waits for them, and are retried when they fail or are evicted', async () => {
      const { hub, member } = fleet;
      const [job, pod] = [d.job('default/hooked'), d.pod('open-cluster-management-agent-addon/hooked')];
      const hooks = [job, pod].map((each) => d.annotated(each, d.PRE_DELETE));
      const install = await installed('hooked', [o.marker('hooked'), ...hooks]);
      expect(await member.get(job)).toBeUndefined();

      await hub.delete(o.addon('hooked'));
      const failed = await d.finishJob(member, job, 'Failed');
      const evicted = await member.expect(pod);
      await member.delete(pod);
      await d.remade(member, pod, evicted);
      await member.patch(pod, { status: { phase: 'Succeeded' } }, '/status');
      await d.remade(member, job, failed);
      await hub.expectCondition(install, 'Removing', { message: /pre-delete hook Job default\/hooked/ });
      expect(await member.get(o.markerOn('hooked', 'hooked'))).toBeDefined();

      await d.finishJob(member, job, 'Complete');
      await hub.expectGone(install);
      for (const each of [job, pod, o.markerOn('hooked', 'hooked')]) expect(await member.get(each)).toBeUndefined();
      expect(String(await hub.eventsAbout(o.addon('hooked')))).not.toMatch(/deadline/);
    });

    test('a success left from an earlier removal does not count', async () => {
      const { hub, member } = fleet;
      const manifests = [d.annotated(d.job('default/again'), { ...d.PRE_DELETE, ...d.ORPHAN })];
      const install = await installed('again', manifests);
      await hub.delete(o.addon('again'));
      const earlier = await d.finishJob(member, manifests[0], 'Complete');
      await hub.expectGone(o.addon('again'));
      await installed('again', manifests);
      await hub.delete(o.addon('again'));
      await d.remade(member, manifests[0], earlier);
      expect(await hub.get(install)).toBeDefined();
    });
  });

  describe('drift', () => {
    test('an edit, a removed field, a removed or changed label and a deletion are all undone', async () => {
      const { member } = fleet;
      const map = o.configMap('default/drift', { mine: 'right' });
      await installed('drift', [map]);
      const edits = [
        { data: { mine: 'wrong', theirs: 'kept' } },
        { data: { mine: null } },
        { metadata: { labels: null } },
        { metadata: { labels: { 'troupe.dev/addon': 'nobody' } } },
        { metadata: { labels: { 'troupe.dev/cluster': 'nowhere' } } },
      ];
      const labels = JSON.stringify({ 'troupe.dev/addon': 'drift', 'troupe.dev/cluster': 'drift' });
      for (const edit of edits) {
        await member.patch(map, edit);
        await member.expect(
          map,
          'is repaired',
          (live) => live.data.mine === 'right' && JSON.stringify(live.metadata.labels) === labels,
        );
      }
      expect((await member.get(map)).data.theirs).toBe('kept');
      await member.delete(map);
      await holds(map, { mine: 'right' });
    });

    test("a Secret's stringData and the items of lists are repaired", async () => {
      const { member } = fleet;
      const secret = o.secret('default/lists', { password: 'right' });
      const role = d.clusterRole('lists', { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] });
      const workload = o.deployment('default/lists');
      await installed('lists', [secret, role, workload]);
      await member.patch(secret, { stringData: { password: 'wrong' } });
      await member.patch(role, { rules: [...role.rules, { apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
      const containers = [
        { name: 'app', image: 'app:wrong' },
        { name: 'sidecar', image: 'theirs' },
      ];
      await member.patch(workload, { spec: { template: { spec: { containers } } } });
      await holds(secret, { password: btoa('right') });
      await member.expect(role, 'has one rule', ({ rules }) => rules.length === 1);
      const live = await member.expect(workload, 'has its image', (each) => imageOf(each) === 'app:1');
      expect(live.spec.template.spec.containers.map(({ name }) => name)).toEqual(['app', 'sidecar']);
    });

    test('replicas are left to an autoscaler for as long as there is one, and to nobody else', async () => {
      const { member } = fleet;
      const workload = (image, replicas = 2) => o.deployment('default/scaled', image, { replicas });
      const has = (count) => member.expect(workload(), `has ${count}`, ({ spec }) => spec.replicas === count);
      const scale = (replicas, by) => member.patch(workload(), { spec: { replicas } }, `/scale?fieldManager=${by}`);
      await installed('scaled', [workload('app:1')]);
      await member.patch(workload(), { spec: { replicas: 7 } });
      await has(2);
      await scale(1, 'kubectl');
      await has(2);

      const spec = { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'scaled' }, maxReplicas: 9 };
      const autoscaler = o.manifest('autoscaling/v2', 'HorizontalPodAutoscaler', 'default/scaled', { spec });
      await fleet.publish('scaled', [workload('app:1'), autoscaler]);
      await member.expect(autoscaler);
      await scale(5, 'kube-controller-manager');
      await fleet.publish('scaled', [workload('app:2'), autoscaler]);
      const live = await member.expect(workload(), 'is upgraded', (each) => imageOf(each) === 'app:2');
      expect(live.spec.replicas).toBe(5);

      await scale(0, 'kubectl');
      await has(2);
      await scale(5, 'kube-controller-manager');

      await fleet.publish('scaled', [workload('app:2', 3)]);
      await has(3);
      await scale(6, 'cluster-proportional-autoscaler');
      await fleet.publish('scaled', [workload('app:3', 3)]);
      expect((await member.expect(workload(), 'is upgraded', (each) => imageOf(each) === 'app:3')).spec.replicas).toBe(
        6,
      );
    });

    test('the rules of an aggregated ClusterRole are left to Kubernetes', async () => {
      const { member } = fleet;
      const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: 'of' } }] };
      const role = (labels) => d.clusterRole('aggregated', { aggregationRule, rules: [], labels });
      await installed('aggregated', [role({ version: '1' })]);
      await member.patch(role(), { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] });
      await fleet.publish('aggregated', [role({ version: '2' })]);
      const live = await member.expect(role(), 'is upgraded', ({ metadata }) => metadata.labels.version === '2');
      expect(live.rules).toHaveLength(1);
    });

    test('Jobs that succeed and expire at once are not run again, and one that fails stays to be seen', async () => {
      const { hub, member } = fleet;
      const jobs = ['a', 'b', 'c', 'd', 'e'].map((id) =>
        d.job(`default/expiry-${id}`, 'app:1', { ttlSecondsAfterFinished: 0 }),
      );
      const [failing, ...succeeding] = jobs;
      const map = o.configMap('default/expiry', {});
      const install = await installed('expiry', [...jobs, map]);
      await Promise.all(succeeding.map((job) => d.finishJob(member, job, 'Complete')));
      for (const job of succeeding) await member.expectGone(job);
      await d.finishJob(member, failing, 'Failed');
      await hub.expectCondition(install, 'Available', { message: /^Job default\/expiry-a: it failed: Test$/ });
      await fleet.publish('expiry', [...jobs, o.configMap('default/expiry-2')]);
      await member.expectGone(map);
      for (const job of succeeding) expect(await member.get(job)).toBeUndefined();
    });

    test('an object that is stuck in deletion does not hold up the repair of others', async () => {
      const { member } = fleet;
      const [stuck, other] = [o.configMap('default/stuck'), o.configMap('default/stuck-other', { a: 'right' })];
      const install = await installed('stuck', [stuck, other]);
      await member.patch(stuck, { metadata: { finalizers: ['example.com/hold'] } });
      await member.delete(stuck);
      await member.patch(other, { data: { a: 'wrong' } });
      await holds(other, { a: 'right' });
      await refused(install, /default\/stuck is being deleted/, 'Waiting');
      await d.remade(member, stuck, await member.patch(stuck, { metadata: { finalizers: null } }));
    });
  });

  describe('update strategies', () => {
    test('CreateOnly makes what is missing and changes nothing, until the strategy is lifted', async () => {
      const { member } = fleet;
      const map = (a) => o.configMap('default/once', { a });
      const options = d.handling(['configmaps', map(), { type: 'CreateOnly' }]);
      await installed('once', [map('1'), o.marker('once')], options);
      await member.delete(map());
      await holds(map(), { a: '1' });
      await member.patch(map(), { data: { a: 'edited' } });
      await fleet.publish('once', [map('2'), o.marker('once', '2')], options);
      await holds(o.markerOn('once', 'once'), { version: '2' });
      expect((await member.get(map())).data.a).toBe('edited');
      await fleet.publish(
        'once',
        [map('2'), o.marker('once', '2')],
        d.handling(['configmaps', map(), { type: 'Update' }]),
      );
      await holds(map(), { a: '2' });
    });

    test('ReadOnly counts for health, and is never made, changed or deleted', async () => {
      const { hub, member } = fleet;
      const [present, absent] = [o.configMap('default/seen', { a: 'template' }), o.configMap('default/seen-absent')];
      const before = await member.put(o.configMap('default/seen', { a: 'theirs' }));
      const options = d.handling(...[present, absent].map((each) => ['configmaps', each, { type: 'ReadOnly' }]));
      const install = await installed('seen', [present, absent], options);
      await hub.expectCondition(install, 'Available', {
        status: 'False',
        message: /^ConfigMap default\/seen-absent: it is missing$/,
      });
      await uninstall('seen');
      expect(await member.get(present)).toEqual(before);
    });

    test('ignored fields keep their live value: for good, or until the manifest changes', async () => {
      const { member } = fleet;
      const map = (value) => o.configMap('default/ignored', { always: value, until: value, never: value });
      const ignoreFields = [
        { condition: 'OnSpokePresent', jsonPaths: ['.data.always'] },
        { condition: 'OnSpokeChange', jsonPointers: ['/data/until'] },
      ];
      const options = d.handling(['configmaps', map(), { type: 'ServerSideApply', serverSideApply: { ignoreFields } }]);
      await installed('ignored', [map('1')], options);
      await member.patch(map(), map('edited'));
      expect((await holds(map(), { never: '1' })).data).toEqual({ always: 'edited', until: 'edited', never: '1' });
      await fleet.publish('ignored', [map('2')], options);
      expect((await holds(map(), { never: '2' })).data).toEqual({ always: 'edited', until: '2', never: '2' });
    });
  });

  describe('removal', () => {
    test('orphans stay, whether marked by annotation or by rule, and so does what the inventory does not list', async () => {
      const { member } = fleet;
      const [marked, ruled, plain] = ['marked', 'ruled', 'plain'].map((name) => o.configMap(`default/orphan-${name}`));
      const labels = { 'troupe.dev/addon': 'orphan', 'troupe.dev/cluster': 'orphan' };
      const lookalike = o.configMap('default/orphan-lookalike', {}, { labels });
      const orphaningRules = [{ resource: 'configmaps', namespace: 'default', name: 'orphan-ruled' }];
      const deleteOption = { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans: { orphaningRules } };
      await member.put(lookalike);
      await installed('orphan', [d.annotated(marked, d.ORPHAN), ruled, plain], {
        spec: { agentSpec: { deleteOption } },
      });
      await uninstall('orphan');
      expect(await member.get(plain)).toBeUndefined();
      for (const each of [marked, ruled, lookalike]) expect(await member.get(each)).toBeDefined();
    });

    test("a namespace and a CRD that hold someone else's objects survive, and an Event names them", async () => {
      const { member } = fleet;
      const [namespace, crd] = [o.namespace('used'), d.crd('used.example.com')];
      await installed('used', [namespace, crd, d.widget('used.example.com', 'used/own')]);
      await member.put(o.secret('used/theirs', {}), d.widget('used.example.com', 'default/theirs'));
      await uninstall('used');
      expect(await member.get(d.widget('used.example.com', 'used/own'))).toBeUndefined();
      for (const each of [namespace, crd]) expect(await d.isGoing(member, each)).toBe(false);
      await leftBy('used', /in use.*Namespace used, CustomResourceDefinition widgets.used.example.com/);
    });

    test("a namespace survives for a user's object whose kind is not in its group's preferred version", async () => {
      const { member } = fleet;
      const [preferred, older] = [d.crd('versions.example.com', 'Gadget'), d.crd('versions.example.com')];
      older.spec.versions[0].name = 'v1alpha1';
      await member.put(preferred, older);
      await installed('versions', [o.namespace('versions')]);
      await member.put(o.manifest('versions.example.com/v1alpha1', 'Widget', 'versions/mine'));
      await uninstall('versions');
      expect(await d.isGoing(member, o.namespace('versions'))).toBe(false);
    });

    test("Helm's mark to keep counts in a template, and an Event names what a prune leaves", async () => {
      const [kept, plain] = ['kept', 'plain'].map((name) => o.configMap(`default/policy-${name}`));
      await installed('policy', [d.annotated(kept, { 'helm.sh/resource-policy': 'keep' }), plain]);
      await fleet.publish('policy', [o.marker('policy')]);
      await leftBy('policy', /Pruned on policy.*ConfigMap default\/policy-kept/);
      expect([await fleet.member.get(kept), await fleet.member.get(plain)]).toEqual([expect.anything(), undefined]);
    });

    test('an uninstall without an inventory deletes nothing, and an Event says so', async () => {
      await installed('unlisted', [o.marker('unlisted')]);
      await fleet.available('unlisted', ['unlisted']);
      await fleet.member.delete(d.inventoryOf('unlisted'));
      await uninstall('unlisted');
      await leftBy('unlisted', /inventory is missing.*troupe.dev\/addon=unlisted/);
      expect(await fleet.member.get(o.markerOn('unlisted', 'unlisted'))).toBeDefined();
    });

    test('installing, breaking and removing one add-on leaves another in the same namespace as it was', async () => {
      const { member } = fleet;
      const [namespace, theirs] = [o.namespace('flat'), o.configMap('flat/theirs')];
      const install = await installed('flat', [namespace, o.configMap('flat/mine')]);
      await fleet.publish('flatmate', [namespace, theirs], { placements: ['flat'] });
      await fleet.available('flatmate', ['flat']);
      const before = await Promise.all([namespace, theirs].map(versionOf));
      await fleet.publish('flat', [namespace, o.configMap('flat/Not_A_Name')]);
      await refused(install, /Not_A_Name/);
      await uninstall('flat');
      expect(await member.get(o.configMap('flat/mine'))).toBeUndefined();
      expect(await Promise.all([namespace, theirs].map(versionOf))).toEqual(before);
    });

    test('a namespace that leaves the template stays while the add-on still has objects in it', async () => {
      // Anyone else's Lease would not count.
      const lease = o.manifest('coordination.k8s.io/v1', 'Lease', 'dropped/lease');
      await installed('dropped', [o.namespace('dropped'), lease]);
      await fleet.publish('dropped', [lease]);
      await d.inventoried(fleet.member, 'dropped', ['lease']);
      expect(await d.isGoing(fleet.member, o.namespace('dropped'))).toBe(false);
    });

    test('an operator outlives the custom resources that it has to finalize', async () => {
      const { hub, member } = fleet;
      const [widget, operator] = [d.widget('final.example.com', 'default/final'), o.deployment('default/final')];
      const install = await installed('final', [d.crd('final.example.com'), widget, operator]);
      await member.patch(widget, { metadata: { finalizers: ['example.com/tidy'] } });
      await hub.delete(o.addon('final'));
      await hub.expectCondition(install, 'Removing', { message: /Widget default\/final is being finalized/ });
      expect(await member.get(operator)).toBeDefined();
      await member.patch(widget, { metadata: { finalizers: null } });
      await member.expectGone(operator);
    });
  });

  describe('ownership', () => {
    test('of two add-ons that claim one object, one has it and the other a conflict, until the first lets go', async () => {
      const { hub, member } = fleet;
      const map = (owner) => o.configMap('default/contested', { owner });
      const options = { placements: ['rivals'], annotations: { 'troupe.dev/adopt': 'true' } };
      await Promise.all(['rival-a', 'rival-b'].map((name) => fleet.publish(name, [map(name)], options)));
      await fleet.register('rivals', ['rivals']);
      const won = await member.expect(map());
      const [winner, loser] = won.data.owner === 'rival-a' ? ['rival-a', 'rival-b'] : ['rival-b', 'rival-a'];
      await refused(o.install(loser, 'rivals'), new RegExp(`belongs to the add-on ${winner}`), 'Conflict');
      await hub.expectCondition(o.install(winner, 'rivals'), 'Available');
      expect(await versionOf(map())).toBe(won.metadata.resourceVersion);
      await member.delete(map());
      const repaired = await member.expect(map());
      expect(repaired.data.owner).toBe(winner);
      await uninstall(winner, 'rivals');
      expect((await holds(map(), { owner: loser })).metadata.uid).toBe(repaired.metadata.uid);
    });

    test('an object that was there first is taken over only on request, and its namespace is simply used', async () => {
      const { member } = fleet;
      const manifests = [o.namespace('first'), o.configMap('first/map', { by: 'add-on' })];
      const namespace = await member.put(manifests[0]);
      const theirs = await member.put(o.configMap('first/map', { by: 'hand' }));
      await refused(await fleet.deliver('first', manifests), /already exists.*troupe.dev\/adopt/, 'Conflict');
      await uninstall('first');
      expect(await member.get(manifests[1])).toEqual(theirs);

      await fleet.hub.expectGone(o.addon('first'));
      await fleet.publish('first', manifests, { annotations: { 'troupe.dev/adopt': 'true' } });
      expect((await holds(manifests[1], { by: 'add-on' })).metadata.uid).toBe(theirs.metadata.uid);
      await uninstall('first');
      expect(await member.get(manifests[1])).toBeUndefined();
      expect(await member.get(manifests[0])).toEqual(namespace);
    });
  });

  describe('refusals', () => {
    test('a changed immutable field is reported, and replaced on request if the new object is valid', async () => {
      const { member } = fleet;
      const job = (image, spec) => d.job('default/fixed', image, spec);
      const install = await installed('fixed', [job('app:1')]);
      const before = await member.get(job());
      await fleet.publish('fixed', [job('app:2')]);
      const { message } = await refused(install, /Job default\/fixed was refused.*immutable.*troupe.dev\/replace/);
      expect(message).not.toContain('app:2');
      await fleet.publish('fixed', [d.annotated(job('app:2', { backoffLimit: -1 }), d.REPLACE)]);
      await refused(install, /backoffLimit/);
      expect(await member.get(job())).toEqual(before);
      await fleet.publish('fixed', [d.annotated(job('app:2'), d.REPLACE)]);
      expect(imageOf(await d.remade(member, job(), before))).toBe('app:2');
    });

    const webhook = { ...d.deadWebhook('bad', 'bad.example.com'), webhooks: [{ name: 'incomplete' }] };
    test.each([
      ['name', [o.configMap('default/Not_A_Name')], /Not_A_Name was refused.*RFC 1123/],
      ['field', [o.deployment('default/bad', 'app:1', { replica: 1 })], /Deployment default\/bad was refused.*replica/],
      ['webhook', [webhook], /ValidatingWebhookConfiguration bad was refused/],
      ['version', [{ ...o.deployment('default/bad'), apiVersion: 'apps/v9' }], /does not serve Deployment in apps\/v9/],
      ['namespace', [o.configMap('nowhere/bad')], /namespaces "nowhere" not found/],
      ['move', [o.namespace('moved'), o.deployment('moved/bad', '')], /Deployment moved\/bad was refused.*image/],
      ['variable', [o.configMap('default/bad', { a: '{{NOPE}}' })], /\{\{NOPE\}\}/],
      ['twin', [o.configMap('default/bad'), o.configMap('bad')], /ConfigMap default\/bad twice/],
    ])(
      'a revision with a bad %s changes nothing, and the running one is still repaired',
      async (fault, bad, reason) => {
        const { hub, member } = fleet;
        const name = `bad-${fault}`;
        const [changed, dropped] = [o.markerOn(name, name), o.configMap(`default/${name}`, { a: 'right' })];
        const install = await installed(name, [o.marker(name, '1'), dropped]);
        const untouched = [changed, d.inventoryOf(name)];
        const before = await Promise.all(untouched.map(versionOf));
        await fleet.publish(name, [o.marker(name, '2'), ...bad]);
        await refused(install, reason);
        await hub.expectCondition(install, 'Progressing', { reason: 'Failed' });
        expect(await Promise.all(untouched.map(versionOf))).toEqual(before);
        await member.patch(dropped, { data: { a: 'wrong' } });
        await holds(dropped, { a: 'right' });
      },
    );

    test('a pass that fails midway prunes nothing, and loses track of nothing', async () => {
      const { member } = fleet;
      const [first, second, third] = ['first', 'second', 'third'].map((name) => o.configMap(`default/midway-${name}`));
      const install = await installed('midway', [first]);
      // No dry run can judge an object whose CRD is still to come.
      const crd = d.crd('midway.example.com', 'Widget', ['known']);
      await fleet.publish('midway', [second, crd, d.widget('midway.example.com', 'default/midway', { unknown: '' })]);
      await refused(install, /Widget default\/midway was refused.*unknown/);
      for (const each of [first, second]) expect(await member.get(each)).toBeDefined();
      await fleet.publish('midway', [third]);
      await d.inventoried(member, 'midway', ['midway-third']);
      for (const each of [first, second, crd]) expect(await d.isGoing(member, each)).toBe(true);
    });

    test("a refused Secret's content reaches neither status nor logs", async () => {
      const secret = o.secret('default/leak', { 'bad key': 'hunter2-hunter2' }, { type: 'kubernetes.io/tls' });
      const mistyped = o.manifest('v1', 'Secret', 'default/leak', { data: { pin: ['hunter2-hunter2'] } });
      const install = await fleet.deliver('leak', [secret]);
      const first = await refused(install, /Secret default\/leak was refused.*tls\.crt/);
      await fleet.publish('leak', [mistyped]);
      const second = await refused(install, /Secret default\/leak was refused.*pin/);
      for (const text of [first.message, second.message, fleet.replicas[0].child.log()]) {
        expect(text).not.toMatch(new RegExp(`hunter2|${btoa('hunter2-hunter2')}`));
      }
    });

    test('more than 2,000 objects are refused before any is applied', async () => {
      const manifests = Array.from({ length: 2001 }, (_, i) => o.configMap(`default/many-${i}`));
      await refused(await fleet.deliver('many', manifests), /2001 objects, and the limit is 2000/);
      expect(await fleet.member.get(manifests[0])).toBeUndefined();
    });
  });

  test('a deleted inventory is rebuilt, and then an uninstall takes the objects away', async () => {
    const { hub, member } = fleet;
    await installed('lost', [o.marker('lost')]);
    await member.delete(d.inventoryOf('lost'));
    // New credentials bring the next recheck forward.
    await hub.patch(o.remoteSecret('lost'), { stringData: { lost: `${member.kubeconfig()}\n` } });
    await member.expect(d.inventoryOf('lost'), 'is whole', ({ data }) => JSON.parse(data['inventory.json']).revision);
    await uninstall('lost');
    expect(await member.get(o.markerOn('lost', 'lost'))).toBeUndefined();
  });

  test('a fight over an object is logged, and the repairs go on', async () => {
    const fought = o.configMap('default/fought', { by: 'troupe' });
    await installed('fought', [fought]);
    await until('the fight is noticed', async () => {
      await fleet.member.patch(fought, { data: { by: 'another' } });
      await holds(fought, { by: 'troupe' });
      return /"addon":"fought".*something else keeps changing/.test(fleet.replicas[0].child.log());
    });
  });

  test('Available follows each kind of object, at its current generation', async () => {
    const { hub, member } = fleet;
    const { spec } = o.deployment('default/well');
    const workloads = ['Deployment', 'DaemonSet', 'StatefulSet'].map((kind) =>
      o.manifest('apps/v1', kind, 'default/well', { spec }),
    );
    const [job, widget] = [d.job('default/well'), d.widget('well.example.com', 'default/well')];
    const rest = [job, d.crd('well.example.com'), widget];
    const install = await installed('well', [...workloads, ...rest]);
    const unavailable = (message) => hub.expectCondition(install, 'Available', { status: 'False', message });
    const setReady = (status) =>
      member.patch(widget, { status: { conditions: [{ type: 'Ready', status, reason: 'Cold' }] } }, '/status');

    await setReady('False');
    for (const workload of workloads) {
      await unavailable(new RegExp(`^${workload.kind} default/well`));
      await member.markReady(workload);
    }
    await unavailable(/^Job default\/well: it has not completed/);
    await d.finishJob(member, job, 'Complete');
    await unavailable(/^Widget default\/well: it is not Ready: Cold$/);
    await setReady('True');
    await fleet.available('well', ['well']);
    await fleet.publish('well', [o.deployment('default/well', 'app:2'), ...workloads.slice(1), ...rest]);
    await unavailable(/^Deployment default\/well: its controller has not seen this version/);
  });
});
