import { X509Certificate } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand } from '@aws-sdk/client-s3';
import { describe, expect, onTestFinished, test } from 'vitest';
import { issueCertificate } from '../../src/index.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { REDUNDANT, SecuredWeed } from '../support/secured-weed.js';
import { rendered, specWith } from '../support/seaweed.js';
import { ALL_KEYS, Planned, TLS } from '../support/security.js';

const fleet = useFleet({ members: 0 });
const YEAR_MS = 365 * 86_400_000;
const EVERYTHING = { ...TLS, ...ALL_KEYS };
const COMPONENTS = ['master', 'volume', 'filer'];

const inDefault = (apiVersion, kind) => (name, fields) => o.manifest(apiVersion, kind, `default/${name}`, fields);
const seaweed = (name, changes) =>
  inDefault('seaweed.seaweedfs.com/v1', 'Seaweed')(name, { spec: specWith({ filer: { replicas: 1 }, ...changes }) });
const set = inDefault('apps/v1', 'StatefulSet');
const secret = inDefault('v1', 'Secret');
const certificate = inDefault('cert-manager.io/v1', 'Certificate');
const recoded = (files, from, to) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [name, Buffer.from(text, from).toString(to)]));
const filesIn = async (name) => recoded((await fleet.hub.expect(secret(name))).data, 'base64', 'utf8');
const keysIn = async (name) => (await filesIn(`${name}-security-config`))['security.toml'].match(/(?<=")\S{43}=/g);
const generationsOf = (name) =>
  Promise.all(COMPONENTS.map(async (each) => (await fleet.hub.get(set(`${name}-${each}`))).metadata.generation));
const volumesOf = async (name) => (await fleet.hub.get(set(name))).spec.template.spec.volumes?.map((each) => each.name);
const annotate = (object, annotations) => fleet.hub.patch(object, { metadata: { annotations } });

/** Stands in for the nodes until the Seaweed is ready, and `isDone` holds. */
function rollOut(object, isDone = () => true) {
  const { hub } = fleet;
  const { name } = object.metadata;
  const step = async () => {
    for (const component of COMPONENTS) {
      const live = await hub.get(set(`${name}-${component}`));
      if (live && live.status.observedGeneration !== live.metadata.generation) await hub.markReady(live);
    }
    if (!(await isDone())) return false;
    const live = await hub.get(object);
    const ready = condition(live, 'Ready');
    if (ready?.status !== 'True') throw new Error(ready?.message);
    return ready.observedGeneration === live.metadata.generation;
  };
  return until(`${name} is rolled out`, step);
}

async function bringUp(object) {
  await fleet.hub.put(object);
  await rollOut(object);
  return object;
}

async function issued(name) {
  const ca = await issueCertificate({ commonName: `${name} CA`, lifetimeMs: YEAR_MS });
  const leaf = await issueCertificate({ commonName: name, lifetimeMs: YEAR_MS, issuer: ca });
  return { 'ca.crt': ca.certificate, 'tls.crt': leaf.certificate, 'tls.key': leaf.key };
}

describe.concurrent('a secured Seaweed', () => {
  test('gets its Secrets back when they are deleted or damaged, with the same keys and CA and no restart', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('kept', EVERYTHING));
    await hub.expectCondition(object, 'Secured', { status: 'True', reason: 'Secured' });
    const read = async () => [await keysIn('kept'), await filesIn('kept-ca'), await generationsOf('kept')];
    const before = await read();
    const [keys, ca] = before;
    expect(new Set(keys).size).toBe(4);

    for (const name of ['security-config', 'server-tls', 'ca', 'security-state']) {
      await hub.delete(secret(`kept-${name}`));
      await hub.expect(secret(`kept-${name}`));
    }
    const data = recoded({ 'tls.crt': 'damaged' }, 'utf8', 'base64');
    await hub.patch(secret('kept-server-tls'), { data });
    await hub.expect(secret('kept-server-tls'), 'is repaired', (live) => live.data['tls.crt'] !== data['tls.crt']);
    const server = await filesIn('kept-server-tls');
    expect(server['ca.crt']).toBe(ca['tls.crt']);
    expect(new X509Certificate(server['tls.crt']).verify(new X509Certificate(ca['tls.crt']).publicKey)).toBe(true);
    expect(await read()).toEqual(before);

    const published = JSON.stringify([
      await hub.get(object),
      await hub.list(set('any')),
      await hub.eventsAbout(object),
    ]);
    expect(keys.filter((key) => `${published}${fleet.replicas[0].child.log()}`.includes(key))).toEqual([]);
  });

  test('replaces its CA and its keys when it is asked to', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('rotated', EVERYTHING));
    const [keys, old, generations] = [
      await keysIn('rotated'),
      await filesIn('rotated-server-tls'),
      await generationsOf('rotated'),
    ];

    await annotate(object, { 'troupe.dev/rotate-certificates': '1' });
    await hub.expectCondition(object, 'Secured', { status: 'True', reason: 'RotatingCA' });
    const { 'tls.crt': next } = await filesIn('rotated-ca');
    expect(await filesIn('rotated-server-tls')).toEqual({ ...old, 'ca.crt': old['ca.crt'] + next });
    expect(await generationsOf('rotated')).toEqual(generations);
    await annotate(object, { 'troupe.dev/rotate-with-restarts': 'true' });
    await rollOut(object, async () => (await filesIn('rotated-server-tls'))['ca.crt'] === next);

    await annotate(object, { 'troupe.dev/rotate-jwt-keys': '1' });
    await hub.expectCondition(object, 'Secured', { status: 'False', message: /volumeWrite.* are not checked/ });
    expect(await keysIn('rotated')).toEqual(keys);
    await rollOut(object, async () => (await keysIn('rotated')).every((key) => !keys.includes(key)));
    await hub.expectCondition(object, 'Secured');
    expect(Object.keys(await filesIn('rotated-security-config'))).toEqual(['security.toml']);
  });

  test('is switched to TLS all at once, and loses its Secrets only when nothing mounts them', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('switched'));
    await hub.patch(object, { spec: EVERYTHING });
    await until('the last stage has TLS', async () => (await volumesOf('switched-filer'))?.includes('sw-tls'));
    await rollOut(object);
    await hub.patch(object, { spec: { tls: null, securityConfig: null } });
    await hub.expectCondition(object, 'Secured', { reason: 'RestartingAllPods' });
    expect(await hub.get(secret('switched-server-tls'))).toBeDefined();
    await rollOut(object);
    expect((await hub.list(secret('any'))).filter(({ metadata }) => metadata.name.startsWith('switched'))).toEqual([]);
    expect(condition(await hub.get(object), 'Secured')).toBeUndefined();
  });

  test('is taken over with its Secrets and pods as they are', async () => {
    const { hub } = fleet;
    const object = seaweed('s', EVERYTHING);
    const theirs = await Planned.create(EVERYTHING);
    const { config, server, ca } = theirs.secrets;
    const toml = config['security.toml'].replace(/^#.*/, '# generated').replace(/\[grpc\.s3][^[]*/, '');
    const files = { 'security-config': { 'security.toml': toml }, 'server-tls': server, ca };
    const secrets = Object.entries(files).map(([name, stringData]) => secret(`s-${name}`, { stringData }));
    const children = rendered(object.spec);
    const sets = COMPONENTS.map((component) => {
      const { fields, immutable, template, claims } = children[`StatefulSet s-${component}`];
      return set(`s-${component}`, {
        spec: { ...fields, ...immutable, volumeClaimTemplates: claims, template: { ...template, revision: undefined } },
      });
    });
    await hub.put(...secrets, ...sets);
    const before = await Promise.all(secrets.map((each) => hub.get(each)));
    await bringUp(object);
    await hub.expectCondition(object, 'Secured', {
      status: 'True',
      message: /Troupe renews.*no TLS for the gRPC port of S3/,
    });
    expect(await Promise.all(secrets.map((each) => hub.get(each)))).toEqual(before);
    expect(await generationsOf('s')).toEqual([1, 1, 1]);
  });

  test("does not overwrite someone else's Secret", async () => {
    const { hub } = fleet;
    await hub.put(secret('taken-ca', { stringData: { note: 'mine' } }), seaweed('taken', EVERYTHING));
    await hub.expectCondition(seaweed('taken'), 'Ready', { reason: 'Blocked', message: /taken-ca exists already/ });
    expect(await filesIn('taken-ca')).toEqual({ note: 'mine' });
    expect(await hub.get(set('taken-master'))).toBeUndefined();
  });

  test('with an issuerRef says what it waits for, and never writes a Secret of others', async () => {
    const { hub } = fleet;
    const object = seaweed('issued', { tls: { enabled: true, issuerRef: { name: 'corp' } } });
    await hub.put(object);
    await hub.expectCondition(object, 'Ready', { reason: 'CertManagerMissing' });
    expect(await hub.get(set('issued-master'))).toBeUndefined();

    for (const kind of ['Certificate', 'Issuer']) {
      const plural = `${kind.toLowerCase()}s`;
      const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
      const versions = [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }];
      const spec = { group: 'cert-manager.io', scope: 'Namespaced', names: { kind, plural }, versions };
      await hub.put(
        o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.cert-manager.io`, { spec }),
      );
    }
    await hub.expectCondition(object, 'Secured', { reason: 'IssuerMissing' });
    await hub.expectCondition(object, 'Ready', { status: 'False', message: /Issuer corp does not exist/ });
    expect((await hub.get(certificate('issued-server'))).spec).toMatchObject({
      secretName: 'issued-server-tls',
      issuerRef: { name: 'corp', kind: 'Issuer', group: 'cert-manager.io' },
    });
    expect(await hub.get(secret('issued-server-tls'))).toBeUndefined();

    const status = { conditions: [{ type: 'Ready', status: 'True' }] };
    await hub.put(inDefault('cert-manager.io/v1', 'Issuer')('corp', { status }));
    await hub.patch(certificate('issued-server'), { status }, '/status');
    const written = await hub.put(secret('issued-server-tls', { stringData: await issued('issued') }));
    await rollOut(object);
    await annotate(object, { 'troupe.dev/rotate-certificates': '1' });
    await hub.expectCondition(certificate('issued-server'), 'Issuing');
    expect(await hub.get(secret('issued-server-tls'))).toEqual(written);

    const theirs = await hub.put(secret('issued-ca', { stringData: { note: 'mine' } }));
    await hub.patch(object, { spec: { tls: { issuerRef: null } } });
    await hub.expectCondition(object, 'Ready', { reason: 'Blocked', message: /issued-ca exists already/ });
    expect(await hub.get(theirs)).toEqual(theirs);
  });
});

test('a new Troupe rewrites no Secret or workload, also of a Seaweed that an earlier one refused', async () => {
  const { hub } = fleet;
  const [secured, refused] = await Promise.all([seaweed('rested', EVERYTHING), seaweed('refused')].map(bringUp));
  await fleet.replicas[0].child.stop();
  const { generation: observedGeneration } = (await hub.patch(refused, { spec: { ...EVERYTHING, image: 'weed:next' } }))
    .metadata;
  const ready = { ...condition(await hub.get(refused), 'Ready'), observedGeneration };
  const conditions = [{ ...ready, status: 'False', reason: 'SecurityUnsupported' }];
  await hub.patch(refused, { status: { observedGeneration, conditions } }, '/status');
  await hub.patch(secured, { status: { conditions: null } }, '/status');
  const read = async () =>
    [...(await hub.list(secret('any'))), ...(await hub.list(set('any')))].filter(({ metadata }) =>
      /^(rested|refused)-/.test(metadata.name),
    );
  const before = await read();

  await fleet.startReplica('upgraded');
  await hub.expectCondition(secured, 'Secured');
  await hub.expectCondition(refused, 'Ready', { status: 'False', reason: 'UpgradedUnsecured' });
  expect(await read()).toEqual(before);

  await annotate(refused, { 'troupe.dev/rotate-jwt-keys': '1' });
  await rollOut(refused);
  expect(await volumesOf('refused-master')).toContain('sw-tls');
});

const CHANGES = [
  ['rotating keys', EVERYTHING, EVERYTHING, { keys: '1' }],
  ['turning keys off', EVERYTHING, TLS, {}],
  ['turning keys on', TLS, EVERYTHING, {}],
  ['rotating the CA', EVERYTHING, EVERYTHING, { certificates: '1' }],
];

// Each restarts real servers some 20 times, which takes up to ten minutes.
test.runIf(process.env.SEAWEED_ROTATION).each(CHANGES)(
  'real weed refuses no request, whichever pods have taken a step of %s',
  { timeout: 1_200_000 },
  async (name, from, to, requests) => {
    const planned = await Planned.create({ ...REDUNDANT, ...from });
    const weed = new SecuredWeed(fleet.lab.processes, mkdtempSync(path.join(fleet.lab.folder, 'weed-')), planned);
    onTestFinished(() => weed.stop());
    await weed.start();
    await weed.send('filer-0', new CreateBucketCommand({ Bucket: 'bucket' }));

    Object.assign(planned, { changes: { ...REDUNDANT, ...to }, requests });
    const [outcomes, betweenRestarts] = [[], []];
    const check = async () => betweenRestarts.push(...(await weed.exercise()));
    let isDone = false;
    const takeSteps = async () => {
      while (await planned.step({ mayRestart: true })) await weed.restartInOrder(check);
    };
    const steps = takeSteps().finally(() => (isDone = true));
    for (; !isDone; await sleep(100)) outcomes.push(...(await weed.exercise()));
    await steps;
    const failed = outcomes.filter((outcome) => outcome !== 'ok');
    console.log(`${name}: ${failed.length} of ${outcomes.length} requests failed`, failed);
    // A request can also time out while the masters elect a leader, as in any restart.
    expect(new Set(betweenRestarts)).toEqual(new Set(['ok']));

    for (const url of [
      `${weed.addressOf('filer-0')}:8888/buckets/`,
      `${weed.addressOf('volume-0')}:8444/1,0112345678`,
    ]) {
      expect((await fetch(`http://${url}`)).status === 401, url).toBe(to === EVERYTHING);
    }
  },
);
