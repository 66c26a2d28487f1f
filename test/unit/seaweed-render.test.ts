import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { quoted } from '../../src/seaweed/render/command.js';
import { durabilityOf } from '../../src/seaweed/spec/durability.js';
import { unsupportedFieldsIn } from '../../src/seaweed/spec/unsupported.js';
import { validateSpec } from '../../src/seaweed/spec/validate.js';
import { containerOf, expanded, FULL_SPECS, rendered, scriptOf, specWith } from '../support/seaweed.js';

const group = { replicas: 1, rack: 'r', dataCenter: 'd' };
const hostsOf = (ingress) => ingress.fields.rules.map(({ host }) => host);

describe('commands', () => {
  const [first, second] = FULL_SPECS.map(rendered);
  const masters = [0, 1, 2].map((i) => `s-master-${i}.s-master-peer.ns:9333`).join(',');
  const tuning =
    '-metricsPort=9325 -rack=r1 -dataCenter=dc1 -compactionMBps=20 -fileSizeLimitMB=64 -images.fix.orientation=true -idleTimeout=15 -minFreeSpacePercent=2';

  test.each([
    [
      first['StatefulSet s-master'],
      `master -volumePreallocate -volumeSizeLimitMB=512 -garbageThreshold=0.4 -defaultReplication=001 -metricsPort=9324 -metrics.address=127.0.0.1:9091 -mdir=/data -ip=$(POD_NAME).s-master-peer.ns -ip.bind=0.0.0.0 -peers=${masters}`,
    ],
    [
      first['StatefulSet s-volume'],
      `volume -port=8444 -max=7 -ip=$(POD_NAME).s-volume-peer.ns -ip.bind=127.0.0.1 -publicUrl=$(POD_NAME).example.com -mserver=${masters} -dir=/data0,/data1 ${tuning}`,
    ],
    [
      first['StatefulSet s-filer'],
      `filer -port=8888 -ip=$(POD_NAME).s-filer-peer.ns -ip.bind=0.0.0.0 -master=${masters} -s3 -s3.config=/etc/sw/users.json -s3.iam=false -metricsPort=9326 -maxMB=8 -s3.port.iceberg=8181`,
    ],
    [
      second['DaemonSet s-volume'],
      `volume -port=8444 -max=3,7 -ip=$(POD_IP) -ip.bind=127.0.0.1 -mserver=s-master-0.s-master-peer.ns:9333 -dir=/data0,/data1 ${tuning}`,
    ],
    [
      second['Deployment s-s3'],
      's3 -port=9000 -filer=s-filer:8888 -config=/etc/sw/users.json -domainName=s3.example.com -iam=false -metricsPort=9327',
    ],
  ])('have their flags in order: %#', (child, command) => {
    expect(containerOf(child).command).toEqual(['/bin/sh', '-ec', `weed -logtostderr=true ${command}`]);
  });

  const wordsOf = (script) =>
    execFileSync('/bin/sh', ['-ec', `weed() { printf '%s\\0' "$@"; }; ${expanded(script, { X: "'; echo '" })}`])
      .toString()
      .split('\0')
      .slice(0, -1);

  test('any text reaches weed as one word, through the kubelet and a real shell', () => {
    const piece = fc.constantFrom(...'\'"\\`$ ;&|<>*?#~(){}\n!aé', '$(X)', '$$', '$X');
    const texts = fc.sample(fc.string({ unit: piece, maxLength: 8 }), { seed: 1, numRuns: 1000 });
    expect(wordsOf(`weed ${texts.map(quoted).join(' ')}`)).toEqual(texts);
  });

  test('only extraArgs is raw', () => {
    const text = "a'; echo `echo b` $HOME";
    const volume = { rack: text, loggingArgs: ['-v=2;echo'], extraArgs: ['-x=$((1 + 1)) -y'] };
    const words = wordsOf(scriptOf(rendered({ volume })['StatefulSet s-volume']).replace('$(POD_NAME)', 'pod'));
    expect(words).toEqual(expect.arrayContaining(['-v=2;echo', `-rack=${text}`, '-x=2', '-y']));
  });
});

describe('pods', () => {
  test.each([
    ['seaweedfs:3', '4', 'seaweedfs:4'],
    ['host:5000/seaweedfs', '4', 'host:5000/seaweedfs:4'],
    ['seaweedfs@sha256:ab', '4', 'seaweedfs@sha256:ab'],
  ])('the image %s at version %s is %s', (image, version, wanted) => {
    expect(containerOf(rendered({ image, version: '1', master: { version } })['StatefulSet s-master']).image).toBe(
      wanted,
    );
  });

  test("a component's fields are laid over the top level's, and the selector's labels over both", () => {
    const { template } = rendered({
      ...{
        labels: { a: 'top', b: 'top' },
        nodeSelector: { zone: 'top' },
        tolerations: [{ key: 'top' }],
        hostNetwork: true,
      },
      volume: {
        ...{ labels: { b: 'own', 'app.kubernetes.io/name': 'own' }, nodeSelector: { disk: 'own' }, tolerations: [] },
        ...{ requests: { storage: '1Gi', cpu: 1 }, env: [{ name: 'OWN' }], sidecars: [{ name: 'side' }] },
        volumeMounts: [{ name: 'own', mountPath: '/data0/' }],
        readinessProbe: { periodSeconds: 5 },
      },
    })['StatefulSet s-volume'];
    const [main, side] = template.spec.containers;
    expect(template.metadata.labels).toMatchObject({ a: 'top', b: 'own', 'app.kubernetes.io/name': 'seaweedfs' });
    expect(template.spec).toMatchObject({
      ...{ nodeSelector: { zone: 'top', disk: 'own' }, tolerations: [{ key: 'top' }] },
      dnsPolicy: 'ClusterFirstWithHostNet',
    });
    expect(main.resources.requests).toEqual({ cpu: 1 });
    expect(main.env.map(({ name }) => name)).toEqual(['OWN', 'POD_IP', 'POD_NAME', 'NAMESPACE']);
    expect(main.volumeMounts).toEqual([{ name: 'own', mountPath: '/data0/' }]);
    expect(main.readinessProbe).toMatchObject({
      httpGet: { path: '/healthz', port: 8444 },
      periodSeconds: 5,
      failureThreshold: 5,
    });
    expect(side).toEqual({ name: 'side' });
  });

  test('a blank config is no config', () => {
    const children = rendered({ filer: { replicas: 1, config: ' \n' } });
    expect(children['ConfigMap s-filer']).toBeUndefined();
    expect(children['StatefulSet s-filer'].template.spec.volumes).toEqual([]);
  });

  test('claims go on scale-in only with enablePVReclaim, and never with the StatefulSet', () => {
    const policy = (changes) => rendered(changes)['StatefulSet s-volume'].fields.persistentVolumeClaimRetentionPolicy;
    expect(policy({})).toEqual({ whenDeleted: 'Retain', whenScaled: 'Retain' });
    expect(policy({ enablePVReclaim: true })).toEqual({ whenDeleted: 'Retain', whenScaled: 'Delete' });
  });
});

describe('topology groups', () => {
  const children = rendered({
    hostSuffix: 'x.io',
    volume: { compactionMBps: 9, metricsPort: 9325, extraArgs: ['-pprof'], ingress: { enabled: true } },
    volumeTopology: { a: group, b: { ...group, metricsPort: 9000, requests: { storage: '5Gi' } } },
  });

  test('take the place of the plain servers', () => {
    expect(Object.keys(children).filter((id) => id.includes('volume'))).toEqual([
      ...['Service s-volume-a-peer', 'Service s-volume-a-0', 'StatefulSet s-volume-a'],
      ...['Service s-volume-b-peer', 'Service s-volume-b-0', 'StatefulSet s-volume-b', 'ServiceMonitor s-volume-b'],
      'Ingress s-volume-ingress',
    ]);
    expect(children['Service s-volume-a-0'].fields.selector).toEqual({
      'statefulset.kubernetes.io/pod-name': 's-volume-a-0',
    });
  });

  test('inherit tuning and storage, and not extraArgs', () => {
    expect(scriptOf(children['StatefulSet s-volume-a'])).toMatch(
      /-metricsPort=9325 -rack=r -dataCenter=d -compactionMBps=9$/,
    );
    const sizeOf = (name) => children[`StatefulSet s-volume-${name}`].claims[0].spec.resources.requests.storage;
    expect([sizeOf('a'), sizeOf('b')]).toEqual(['1Gi', '5Gi']);
  });

  test('are reached through the Ingress, which has no rule for a filer that is not there', () => {
    expect(hostsOf(children['Ingress s-ingress'])).toEqual(['s-volume-a-0.x.io', 's-volume-b-0.x.io']);
  });
});

test('every Ingress leads to a port of a Service that exists', () => {
  const ingress = { enabled: true };
  const filer = { replicas: 1, s3: {}, ingress, s3Ingress: ingress, grpcIngress: ingress };
  const children = rendered({ hostSuffix: 'x.io', master: { ingress }, volume: { ingress }, filer });
  const backends = Object.values(children).flatMap(
    ({ fields }) => fields.rules?.map(({ http }) => http.paths[0].backend.service) ?? [],
  );
  expect(backends).toHaveLength(8);
  for (const { name, port } of backends) {
    expect(children[`Service ${name}`].fields.ports.map((each) => each.port)).toContain(port.number);
  }
});

describe('an invalid spec', () => {
  const read = (spec, name = 's') => validateSpec({ name, namespace: 'ns' }, spec);
  const filer = { replicas: 1 };

  test.each([
    ['spec.image', { image: '' }],
    ['spec.master.replicas', { master: { replicas: 0 } }],
    ['spec.master.replicas', { master: { replicas: 2 } }],
    ['spec.volume.replicas', { volume: { replicas: 2 ** 30 } }],
    ['spec.volume.requests.storage', { volume: { requests: {} } }],
    ['spec.volume.requests.storage', { volume: { requests: { storage: 'lots' } } }],
    ['spec.volume.rack', { volume: { rack: '$(NODE)' } }],
    ['spec.volume.hostPath', { volume: { kind: 'DaemonSet' } }],
    ['spec.volume.hostPath[1].path', { volume: { hostPath: [{ path: '/a' }, { path: '/b/../a/' }] } }],
    ['spec.master.garbageThreshold', { master: { garbageThreshold: '0.3; true' } }],
    [
      'spec.master.persistence.existingClaim',
      { master: { replicas: 3, persistence: { enabled: true, existingClaim: 'c' } } },
    ],
    ['spec.master.metricsPort', { master: { metricsPort: 19_333 } }],
    ['spec.hostSuffix', { hostSuffix: 'x.io; true' }],
    ['spec.volumeTopology.A b', { volumeTopology: { 'A b': group } }],
    ['spec.s3', { s3: {} }],
    ['spec.s3', { s3: {}, filer: { ...filer, s3: {} } }],
    ['spec.s3.configSecret', { s3: { configSecret: { name: 'users' } }, filer }],
    ['spec.filer.config', { filer: { ...filer, config: 'a = 1', configSecret: { name: 'c', key: 'k' } } }],
  ])('is refused with the field %s', (field, changes) => {
    const { reason, message } = read(specWith(changes));
    expect([reason, message.slice(0, field.length + 1)]).toEqual(['InvalidSpec', `${field}:`]);
  });

  test('is refused with every missing field, and what is wrong with its name', () => {
    expect(read(undefined, 'a.b').message).toMatch(/^metadata.name: .*spec.image: .*spec.master: .*spec.volume: /);
  });

  test.each([
    ['spec.tls.later', { tls: { enabled: true, later: true } }],
    ['spec.securityConfig.jwtSigning.later', { securityConfig: { jwtSigning: { later: true } } }],
    ['spec.securityConfig.later', { securityConfig: { later: {} } }],
  ])('is one that asks for the unknown %s', (field, changes) => {
    expect(read(specWith(changes))).toMatchObject({
      reason: 'SecurityUnsupported',
      message: expect.stringContaining(field),
    });
  });

  test('is not one that only mentions security', () => {
    const securityConfig = { jwtSigning: { volumeRead: false, expiresAfterSeconds: { volumeRead: 5 } } };
    expect(read(specWith({ tls: { enabled: false }, securityConfig })).is).toBe('valid');
  });
});

test('every field that has no effect is named, also one that is unknown to Troupe', () => {
  const spec = specWith({
    admin: { later: 1 },
    worker: { claims: [{ name: 'gpu' }] },
    backup: {},
    master: { pulseSeconds: 1, persistence: { later: 1 } },
  });
  expect(unsupportedFieldsIn(spec).join(' ')).toBe(
    'spec.backup spec.master.pulseSeconds spec.worker.claims spec.master.persistence.later spec.admin.later',
  );
  expect(FULL_SPECS.flatMap((each) => unsupportedFieldsIn(specWith(each)))).toEqual(['spec.master.pulseSeconds']);
});

const leveldb = (dir) => `[leveldb2]\nenabled = true\ndir = "${dir}"`;
const persistence = { enabled: true };
const mounting = (source) => ({
  volumes: [{ name: 'v', ...source }],
  volumeMounts: [{ name: 'v', mountPath: '/data' }],
});

test.each([
  ['False', {}],
  ['False', { config: leveldb('/data/db') }],
  ['False', { config: leveldb('/database'), persistence }],
  ['False', { persistence: { enabled: true, mountPath: '/mnt' } }],
  ['False', { config: '[postgres]\nenabled = false' }],
  ['False', mounting({ emptyDir: {} })],
  ['True', mounting({ persistentVolumeClaim: { claimName: 'c' } })],
  ['True', { persistence }],
  ['True', { config: leveldb('./db'), persistence }],
  ['True', { config: '[postgres]\r\nenabled = true' }],
  ['True', { env: [{ name: 'WEED_MYSQL_ENABLED', value: 'true' }] }],
  ['Unknown', { configSecret: { name: 'c', key: 'k' } }],
  ['True', { configSecret: { name: 'c', key: 'k' }, env: [{ name: 'WEED_MYSQL_ENABLED', value: 'true' }] }],
  ['Unknown', { volumeMounts: [{ name: 'v', mountPath: '/etc/seaweedfs/' }] }],
  ['Unknown', { config: 'password = secret' }],
])('that filer metadata is durable is %s with %j', (status, filer) => {
  const condition = durabilityOf({ replicas: 1, ...filer });
  expect(condition.status).toBe(status);
  expect(condition.message).not.toContain('password');
});
