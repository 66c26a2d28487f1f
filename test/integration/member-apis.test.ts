import { brotliCompressSync, brotliDecompressSync } from 'node:zlib';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { KindUnavailable } from '../../src/kube/api.js';
import { metadataOf } from '../../src/resources/kind.js';
import { toJson } from '../../src/resources/json.js';
import { join, work } from '../support/agent-clusters.js';
import { clientOf } from '../support/api.js';
import { chartAddon, chartObject, ChartShop, HELM } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import * as d from '../support/delivery.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const shop = new ChartShop();
const fleet = useFleet({ flags: ['--helm', HELM, '--removal-grace', '100ms'] });
beforeAll(() => shop.open());
afterAll(() => shop.close());

const groupOf = (name) => `${name}.example.com`;
const widgetOf = (name, spec) => d.widget(groupOf(name), `default/${name}`, spec);
const at = (version, object) => ({ ...object, apiVersion: object.apiVersion.replace(/\w+$/, version) });
const isThere = async (object) => Boolean(await fleet.member.get(object));

/** Gives the add-on's CRD the versions v1 and v2, of which it serves these. */
async function serve(name, ...served) {
  const crd = d.crd(groupOf(name));
  const [first] = crd.spec.versions;
  crd.spec.versions = ['v1', 'v2'].map((v) => ({ ...first, name: v, storage: v === 'v1', served: served.includes(v) }));
  await fleet.member.put(crd);
  for (const version of ['v1', 'v2']) {
    const ask = () =>
      fleet.member.request('GET', `/apis/${groupOf(name)}/${version}/widgets`).then(Boolean, () => false);
    await until(`${version} is as the CRD says`, async () => (await ask()) === served.includes(version));
  }
}

async function installed(name, manifests, options) {
  const install = await fleet.deliver(name, [...manifests, o.marker(name)], options);
  await d.inventoried(
    fleet.member,
    name,
    [...manifests, o.markerOn(name, name)].map(({ metadata }) => metadata.name),
  );
  return install;
}

const says = (install, text) =>
  fleet.hub.expect(install, `says ${text}`, ({ status }) =>
    status?.conditions?.some(({ message }) => message.includes(text)),
  );

async function uninstall(name) {
  await fleet.hub.delete(o.addon(name));
  await fleet.hub.expectGone(o.install(name, name));
}

const leftBy = (name) => fleet.hub.expectEvent(o.addon(name), /^LeftBehind/);

const apiService = (group, spec) =>
  o.manifest('apiregistration.k8s.io/v1', 'APIService', `v1.${group}`, {
    spec: { group, version: 'v1', groupPriorityMinimum: 100, versionPriority: 100, ...spec },
  });

/** Sends the group's requests to a Service that does not exist. */
async function breakApi(group) {
  await fleet.member.put(apiService(group, { service: { namespace: 'default', name: 'absent' } }));
  await until('it is down', () =>
    fleet.member.request('GET', `/apis/${group}/v1`).then(
      () => false,
      ({ code }) => code === 503,
    ),
  );
}

describe.concurrent('a member', () => {
  test('a 404 means "gone" only from a version that is served, or if the CRD is gone', async ({ expect }) => {
    const [name, { member }] = ['route', fleet];
    await serve(name, 'v1');
    const { metadata } = await member.put(widgetOf(name));
    const kind = metadataOf(await member.kindOf(widgetOf(name)));
    expect(await member.api.get(kind, { ...metadata, name: 'absent' })).toBeUndefined();
    for (const served of [['v2'], []]) {
      await serve(name, ...served);
      await expect(member.api.get(kind, metadata)).rejects.toThrow(KindUnavailable);
      await expect(member.api.list(kind)).rejects.toThrow(KindUnavailable);
    }
    await serve(name, 'v1');
    await member.delete(d.crd(groupOf(name)));
    await member.expectGone(d.crd(groupOf(name)));
    await until('it is gone', async () => (await member.api.get(kind, metadata)) === undefined);
  });

  test('an object whose version is no longer served is pruned through another', async ({ expect }) => {
    const name = 'pruned';
    await serve(name, 'v1', 'v2');
    await installed(name, [widgetOf(name)]);
    await serve(name, 'v2');
    await fleet.publish(name, [o.marker(name)]);
    await d.inventoried(fleet.member, name, [`${name}-${name}`]);
    expect(await isThere(at('v2', widgetOf(name)))).toBe(false);
  });

  test('a removal waits while the CRD serves no version, and says so', async ({ expect }) => {
    const name = 'unserved';
    await serve(name, 'v1');
    const install = await installed(name, [widgetOf(name)]);
    await serve(name);
    await fleet.hub.delete(o.addon(name));
    await says(install, `the CRD widgets.${groupOf(name)} serves no version`);
    await serve(name, 'v2');
    await fleet.hub.expectGone(install);
    expect(await isThere(at('v2', widgetOf(name)))).toBe(false);
  });

  test('a claim is found through an owner whose version is no longer served', async ({ expect }) => {
    const [name, { member }] = ['owner', fleet];
    const root = o.configMap(`${name}/root`);
    await Promise.all([serve(name, 'v1', 'v2'), member.put(o.namespace(name))]);
    const between = d.widget(groupOf(name), `${name}/between`);
    await installed(name, [root, d.widget(groupOf(name), `${name}/own`)]);
    await member.put(d.ownedBy(d.claim(`${name}/data`), await member.put(d.ownedBy(between, await member.get(root)))));
    await serve(name, 'v2');
    await uninstall(name);
    expect(await isThere(root)).toBe(true);
  });

  test('objects follow a CRD that is made again with another scope and plural', async ({ expect }) => {
    const [name, { member }] = ['remade', fleet];
    const crd = await member.put(d.crd(groupOf(name)));
    await installed(name, [widgetOf(name)]);
    await member.delete(crd);
    await member.expectGone(crd);
    const spec = { ...d.crd(groupOf(name)).spec, scope: 'Cluster', names: { kind: 'Widget', plural: 'gadgets' } };
    await member.put(o.manifest(crd.apiVersion, crd.kind, `gadgets.${groupOf(name)}`, { spec }));
    const count = async () => (await member.request('GET', `/apis/${groupOf(name)}/v1/gadgets`)).items.length;
    await until('it is made again', count);
    await d.inventoried(member, name, [name, `${name}-${name}`]);
    expect(await count()).toBe(1);
    await uninstall(name);
    expect(await count()).toBe(0);
  });

  test.for([
    ['meshed', [], true, 'metrics.k8s.io'],
    ['shared', [d.serviceAccount('shared/deployer')], false, 'external.metrics.k8s.io'],
  ])(
    "only a user's object keeps a namespace, and not a platform's, nor a metrics API that is down: %s",
    async ([name, more, goes, metrics], { expect }) => {
      await Promise.all([installed(name, [o.namespace(name)]), breakApi(metrics)]);
      await fleet.member.put(
        o.configMap(`${name}/istio-ca-root-cert`),
        o.configMap(`${name}/openshift-service-ca.crt`),
        d.serviceAccount(`${name}/builder`),
        d.roleBinding(`${name}/system:image-builders`, 'system:image-builder', 'builder'),
        ...more,
      );
      await uninstall(name);
      expect(await d.isGoing(fleet.member, o.namespace(name))).toBe(goes);
    },
  );

  describe('a 64-bit integer', () => {
    const ID = 1234567890123456789n;
    // kubectl is the witness, since the tests' own client reads as Troupe does.
    const hasDigits = (server, object, id) =>
      until(`it has ${id}`, async () =>
        (await server.kubectl(['get', '--raw', await server.pathOf(object)])).includes(`"id":${id}`),
      );

    test('reaches a member and a ManifestWork from a template, as does a change in its last digit', async () => {
      const name = 'digits';
      await Promise.all([
        serve(name, 'v1'),
        fleet.register(name, [name]),
        join(fleet.hub, 'digits-agent', ['digits-agent']),
      ]);
      for (const id of [ID, ID + 1n]) {
        await fleet.publish(name, [widgetOf(name, { id })], { placements: [name, 'digits-agent'] });
        await hasDigits(fleet.member, widgetOf(name), id);
        await hasDigits(fleet.hub, work(name, 'digits-agent'), id);
      }
    });

    test("is put back from a release's record, and is mended in one that has it rounded", async () => {
      const name = 'recorded';
      await Promise.all([serve(name, 'v1'), fleet.register(name, [name])]);
      await shop.publish(name, '1.0.0', { 'templates/all.yaml': toJson(widgetOf(name, { id: ID }), 1) });
      const source = { repository: shop.urlOf(name), chart: name, version: '1.0.0', namespace: 'default' };
      await fleet.hub.put(chartObject(name, { ...source, values: { id: ID } }), chartAddon(name));
      await hasDigits(fleet.member, widgetOf(name), ID);
      await fleet.member.delete(widgetOf(name));
      await hasDigits(fleet.member, widgetOf(name), ID);

      await fleet.available(name, [name]);
      const record = o.secret(`troupe-system/release.${name}.${name}`);
      const renders = JSON.parse(
        brotliDecompressSync(Buffer.from((await fleet.member.get(record)).data.editions, 'base64')),
      );
      const rounded = JSON.stringify(renders.map((render) => ({ ...render, revision: undefined })));
      await fleet.member.patch(record, { data: { editions: brotliCompressSync(rounded).toString('base64') } });
      await fleet.member.delete(widgetOf(name));
      await hasDigits(fleet.member, widgetOf(name), ID);
    });

    test('passes through the REST API and `troupe diff`', async ({ expect }) => {
      const name = 'shown';
      const template = (id) => o.template(name, [widgetOf(name, { id })]);
      const api = clientOf(fleet.replicas[0].url, fleet.lab.adminToken);
      await api.post('/v1/addontemplates', toJson(template(ID), 1), { 'content-type': 'application/yaml' });
      expect((await api.get(`/v1/addontemplates/${name}?_format=yaml`)).body).toContain(`id: ${ID}\n`);
      await Promise.all([serve(name, 'v1'), fleet.register(name, [name]), fleet.hub.put(o.addon(name))]);
      await hasDigits(fleet.member, widgetOf(name), ID);
      const { text } = await runCli(['diff', '-f', '-', '--kubeconfig', fleet.hub.file], {
        input: toJson(template(ID + 1n)),
      });
      expect(text).toMatch(new RegExp(`${ID}\\b.*${ID + 1n}\\b`, 's'));
    });
  });
});

// These come last, because from then on no namespace is known to be empty.
describe('an aggregated API that is down', () => {
  test.concurrent(
    'holds up no other removal, and keeps a namespace in which it may have objects',
    async ({ expect }) => {
      const name = 'storing';
      await Promise.all([breakApi('down.example.com'), serve(name, 'v1', 'v2')]);
      await installed(name, [o.namespace(name), widgetOf(name)]);
      await serve(name, 'v2');
      await uninstall(name);
      expect([await isThere(at('v2', widgetOf(name))), await d.isGoing(fleet.member, o.namespace(name))]).toEqual([
        false,
        false,
      ]);
      expect(await leftBy(name)).toContain(`Namespace ${name}`);
    },
  );

  /** An add-on with an APIService, and a Widget behind it. While the APIService names no Service, a CRD serves that. */
  async function withOwnApi(name) {
    const manifests = [apiService(groupOf(name)), widgetOf(name)];
    const install = await fleet.deliver(name, [...manifests, o.marker(name)]);
    await fleet.member.expect(manifests[0]);
    await serve(name, 'v1');
    await d.inventoried(fleet.member, name, [`v1.${groupOf(name)}`, name, `${name}-${name}`]);
    return { install, manifests };
  }

  test.concurrent('stops neither an upgrade nor the removal of the add-on that it belongs to', async ({ expect }) => {
    const name = 'dead';
    const { install, manifests } = await withOwnApi(name);
    await breakApi(groupOf(name));
    await fleet.publish(name, [manifests[0], widgetOf(name, { size: 2 }), o.marker(name, '2')]);
    await fleet.member.expect(o.markerOn(name, name), 'is upgraded', ({ data }) => data.version === '2');
    await says(install, `does not serve Widget`);
    await uninstall(name);
    expect(await isThere(o.markerOn(name, name))).toBe(false);
    expect(await leftBy(name)).toContain(`own API does not answer: Widget default/${name}`);
  });

  test.concurrent('is not made so by a removal until the objects behind it are deleted', async ({ expect }) => {
    const name = 'ordered';
    const { install, manifests } = await withOwnApi(name);
    const { metadata } = await fleet.member.get(manifests[0]);
    await fleet.member.patch(widgetOf(name), { metadata: { finalizers: ['example.com/wait'] } });
    await fleet.hub.delete(o.addon(name));
    await says(install, 'is being finalized');
    expect((await fleet.member.get(manifests[0])).metadata.uid).toBe(metadata.uid);
  });
});
